"""What an `ObjectRef` knows, and how to pass one outside Ray. A loan keeps no value alive."""

from typing import Any

import ray

from snapshot.ray_compat import probe

worker = probe.module("ray._private.worker")
serialization = probe.module("ray._private.serialization")


def target_of(ref: ray.ObjectRef) -> bytes:
    """The id of the actor that a call was sent to."""
    return ref.task_id().actor_id().binary()


def task_of(ref: ray.ObjectRef) -> bytes:
    return ref.task_id().binary()


def lend_ref(ref: ray.ObjectRef) -> tuple[Any, ...]:
    _, owner, status = worker.global_worker.core_worker.serialize_object_ref(ref)
    return ref.binary(), ref.call_site(), owner, status, None


def borrow_ref(loan: tuple[Any, ...]) -> ray.ObjectRef:
    return serialization._object_ref_deserializer(*loan)


def buffers_of(ref: ray.ObjectRef, timeout: float | None) -> list[Any]:
    """The memory of the arrays in a value, in the object store. The value is not unpickled."""
    milliseconds = -1 if timeout is None else int(timeout * 1000)
    ((data, *_),) = worker.global_worker.core_worker.get_objects([ref], milliseconds)
    _, pickled = serialization.split_buffer(data)
    return list(serialization.unpack_pickle5_buffers(pickled)[1])
