"""Every private Ray call of this package, so that a new Ray release has one file to break."""

import asyncio
import io
import json
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray._common.ray_option_utils import validate_actor_options
from ray._common.utils import resources_from_ray_options
from ray._private import serialization, state, worker
from ray._private.async_compat import has_async_methods
from ray.actor import ActorClass, ActorHandle
from ray.cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_ID, Pickler
from ray.core.generated import common_pb2, gcs_pb2
from ray.util.placement_group import PlacementGroup

_KV_NAMESPACE = b"ray-snapshot"
_KV_TIMEOUT = 30

# --- Classes and handles


def actor_subclass(cls: type) -> type:
    """The subclass that `ray.remote` would make of `cls`, and accepts in its place."""
    return ray.actor._modify_class(cls)


def instantiated_class(actor_class: ActorClass) -> type:
    return actor_class.__ray_metadata__.modified_class


def user_class(cls: Any) -> type:
    """The class as its author wrote it, given it, Ray's subclass or an `ActorClass`."""
    return getattr(cls, "__ray_actor_class__", cls)


def default_options(actor_class: ActorClass) -> dict[str, Any]:
    return dict(actor_class._default_options)


def classes_given_to_ray() -> list[type]:
    """Ray's subclass for each class that `ray.remote` has met in this process, oldest first."""
    return [derived.__bases__[-1] for derived in ActorClass.__subclasses__()]


def intercept_creation(actor_class: ActorClass, create: Callable[..., ActorHandle]) -> None:
    """Send `.remote()` and `.options().remote()` through `create(args=, kwargs=, **options)`."""
    actor_class._remote = create


def create_actor(
    actor_class: ActorClass, args: Any, kwargs: dict[str, Any], options: dict[str, Any]
) -> ActorHandle:
    return ActorClass._remote(actor_class, args=args, kwargs=kwargs, **options)


def is_async(cls: type) -> bool:
    return has_async_methods(cls)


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


def has_concurrency_groups(cls: type) -> bool:
    methods = (getattr(cls, name, None) for name in dir(cls))
    return any(hasattr(method, "__ray_concurrency_group__") for method in methods)


def demand_a_result(invocation: Any) -> bool:
    """Make a call with `num_returns=0` return a ref after all. Says whether it was one."""
    cell = invocation.__closure__[invocation.__code__.co_freevars.index("num_returns")]
    if cell.cell_contents != 0:
        return False
    cell.cell_contents = 1
    return True


def target_of(ref: ray.ObjectRef) -> bytes:
    """The id of the actor that a call was sent to."""
    return ref.task_id().actor_id().binary()


def task_of(ref: ray.ObjectRef) -> bytes:
    return ref.task_id().binary()


def check_options(options: dict[str, Any]) -> None:
    validate_actor_options(options, in_options=True)


def resources_of(options: dict[str, Any]) -> dict[str, float]:
    """What an actor with these options holds for its life."""
    resources = resources_from_ray_options(options)
    resources.pop("object_store_memory", None)
    if resources.keys() - {"memory"}:
        resources.setdefault("CPU", 1)
    return {name: amount for name, amount in resources.items() if amount}


# --- Passing things outside Ray's own channels. None of these keeps its subject alive.


def lend_ref(ref: ray.ObjectRef) -> tuple[Any, ...]:
    _, owner, status = worker.global_worker.core_worker.serialize_object_ref(ref)
    return ref.binary(), ref.call_site(), owner, status, None


def borrow_ref(loan: tuple[Any, ...]) -> ray.ObjectRef:
    return serialization._object_ref_deserializer(*loan)


def lend_handle(handle: ActorHandle) -> bytes:
    return handle._serialization_helper()[0]


def borrow_handle(loan: bytes) -> ActorHandle:
    return ActorHandle._deserialization_helper(loan, weak_ref=True)


def is_pickling_in_band() -> bool:
    """Whether Ray itself is pickling in this thread, and so counts the refs that it meets."""
    return worker.global_worker.get_serialization_context().is_in_band_serialization()


def when_out_of_scope(ref: ray.ObjectRef, callback: Callable[[bytes], object]) -> None:
    """Call back with the id of a ref of this process, once no copy of it is left anywhere."""
    worker.global_worker.core_worker.add_object_out_of_scope_callback(ref, callback)


def classes_carried_by_value() -> list[type]:
    return list(_DYNAMIC_CLASS_TRACKER_BY_ID.values())


class _CodePickler(Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if not issubclass(type(obj), ActorClass):
            return super().reducer_override(obj)
        return _empty_actor_class, (type(obj),), vars(obj), None, None, _fill_actor_class


def _empty_actor_class(kind: Any) -> ActorClass:
    return kind.__new__(kind)


def _fill_actor_class(actor_class: ActorClass, attributes: dict[str, Any]) -> None:
    vars(actor_class).update(attributes)


def dumps_code(code: object) -> bytes:
    """Pickle, past the `__getstate__` or `__reduce__` that an `ActorClass` has from its class."""
    file = io.BytesIO()
    _CodePickler(file).dump(code)
    return file.getvalue()


def loads_keeping_classes(data: bytes) -> Any:
    """Unpickle, without cloudpickle's resetting the attributes of classes that are here already."""
    before = [(cls, dict(vars(cls))) for cls in classes_carried_by_value() if isinstance(cls, type)]
    try:
        return pickle.loads(data)
    finally:
        for cls, attributes in before:
            for name, value in attributes.items():
                if vars(cls).get(name) is not value:
                    setattr(cls, name, value)


# --- This process


@contextmanager
def connection() -> Iterator[object | None]:
    """Hold off `ray.shutdown`, which kills a process whose other threads are inside Ray.

    Gives a value that differs for each `ray.init`, or `None` when there is no cluster.
    """
    with worker._connect_or_shutdown_lock:
        yield connection_id()


def connection_id() -> object | None:
    this = worker.global_worker
    return this.node if this.connected else None


def own_worker_id() -> bytes:
    """A new one after each `ray.init`."""
    return worker.global_worker.worker_id


def own_actor_id() -> bytes | None:
    this = worker.global_worker
    if not this.connected or this.mode != ray.WORKER_MODE or this.actor_id.is_nil():
        return None
    return this.actor_id.binary()


def current_task() -> Any:
    """The id of the call that this thread or coroutine serves."""
    return worker.global_worker.core_worker.get_current_task_id()


def own_event_loop() -> asyncio.AbstractEventLoop | None:
    """The loop of this async actor's default group."""
    core = worker.global_worker.core_worker
    if not core.current_actor_is_asyncio():
        return None
    loop, _ = core.get_event_loop(ray._raylet.PythonFunctionDescriptor("", "__ray_call__", ""), "")
    return loop


def own_max_concurrency() -> int:
    return worker.global_worker.core_worker.current_actor_max_concurrency()


def job_runtime_env() -> dict[str, Any]:
    info = worker.global_worker.core_worker.get_job_config().runtime_env_info
    return json.loads(info.serialized_runtime_env or "{}")


def job_namespace() -> str:
    return worker.global_worker.core_worker.get_job_config().ray_namespace


def own_max_task_retries() -> int:
    return ray.get_runtime_context().current_actor._ray_max_task_retries


# --- The cluster's tables


def actor_record(identity: bytes) -> Any:
    return gcs_pb2.ActorTableData.FromString(state.state.get_actor_info(ray.ActorID(identity)))


def own_record() -> Any:
    return actor_record(worker.global_worker.actor_id.binary())


def actor_state(identity: bytes) -> str:
    """Such as `ALIVE`, `DEAD`, `RESTARTING` or `PENDING_CREATION`."""
    return gcs_pb2.ActorTableData.ActorState.Name(actor_record(identity).state)


def running_methods() -> dict[bytes, list[str]]:
    """By actor id, the calls that Ray last saw running. Slow, and a second behind."""
    running: dict[bytes, list[str]] = {}
    ended = {common_pb2.FINISHED, common_pb2.FAILED}
    for event in state.state._get_all_task_events():
        states = set(event.state_updates.state_ts_ns)
        if common_pb2.RUNNING in states and not states & ended:
            method = event.task_info.func_or_class_name.rpartition(".")[2]
            running.setdefault(event.task_info.actor_id, []).append(method)
    return running


def placement_group(identity: bytes) -> Any:
    return PlacementGroup(ray.PlacementGroupID(identity))


def placement_group_options(identity: bytes) -> dict[str, Any] | None:
    """The arguments that made a placement group, or `None` if it was removed."""
    accessor = state.state._connect_and_get_accessor()
    found = accessor.get_placement_group_info(ray.PlacementGroupID(identity))
    record = gcs_pb2.PlacementGroupTableData.FromString(found or b"")
    if not found or record.state == gcs_pb2.PlacementGroupTableData.REMOVED:
        return None
    options = {
        "bundles": [dict(bundle.unit_resources) for bundle in record.bundles],
        "strategy": common_pb2.PlacementStrategy.Name(record.strategy),
        "name": record.name,
        "lifetime": "detached" if record.is_detached else None,
    }
    if any(bundle.label_selector for bundle in record.bundles):
        options["bundle_label_selector"] = [dict(each.label_selector) for each in record.bundles]
    return options


def free_resources_by_node() -> dict[str, dict[str, float]]:
    return state.available_resources_per_node()


def autoscaler_limits() -> dict[str, float] | None:
    """The most of each resource that the cluster may grow to, or `None` if it does not grow."""
    return state.state.get_max_resources_from_cluster_config()


def post(key: bytes, value: bytes) -> None:
    """Put a value where every process of the cluster can `fetch` it."""
    worker.global_worker.gcs_client.internal_kv_put(key, value, True, _KV_NAMESPACE, _KV_TIMEOUT)


def fetch(key: bytes) -> bytes | None:
    return worker.global_worker.gcs_client.internal_kv_get(key, _KV_NAMESPACE, _KV_TIMEOUT)


def withdraw(key: bytes) -> None:
    worker.global_worker.gcs_client.internal_kv_del(key, False, _KV_NAMESPACE, _KV_TIMEOUT)
