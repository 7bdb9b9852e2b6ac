"""What an `ActorHandle` knows, and how to pass one outside Ray. A loan keeps no actor alive."""

from typing import Any

from ray.actor import ActorClass, ActorHandle, ActorMethod

from snapshot.ray_compat import probe

worker = probe.module("ray._private.worker")


def actor_id(handle: ActorHandle) -> bytes:
    return handle._actor_id.binary()


def class_name_of(subject: ActorHandle | ActorClass) -> str:
    """Its class's qualified name."""
    if isinstance(subject, ActorClass):
        return subject.__ray_metadata__.actor_creation_function_descriptor.class_name
    return subject._ray_actor_creation_function_descriptor.class_name


def is_weak(handle: ActorHandle) -> bool:
    """`current_actor` and `ray.get_actor` give handles that do not keep their actor alive."""
    return handle._ray_weak_ref


def is_python_actor(handle: ActorHandle) -> bool:
    return not handle._ray_is_cross_language


def of_this_cluster(handle: ActorHandle) -> bool:
    return handle._ray_cluster_and_job[0] == worker.global_worker.current_cluster_and_job[0]


def handle_and_name(method: ActorMethod) -> tuple[ActorHandle, str]:
    return method._actor, method._method_name


def demand_a_result(invocation: Any) -> bool:
    """Make a call with `num_returns=0` return a ref after all. Says whether it was one."""
    cell = invocation.__closure__[invocation.__code__.co_freevars.index("num_returns")]
    if cell.cell_contents != 0:
        return False
    cell.cell_contents = 1
    return True


def lend_handle(handle: ActorHandle) -> bytes:
    return handle._serialization_helper()[0]


def borrow_handle(loan: bytes) -> ActorHandle:
    return ActorHandle._deserialization_helper(loan, weak_ref=True)
