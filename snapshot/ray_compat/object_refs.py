"""What an `ObjectRef` knows, and how to pass one outside Ray. A loan keeps no value alive."""

from collections.abc import Callable
from typing import Any

import ray
from ray._private import serialization, worker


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


def when_out_of_scope(ref: ray.ObjectRef, callback: Callable[[bytes], object]) -> None:
    """Call back with the id of a ref of this process, once no copy of it is left anywhere."""
    worker.global_worker.core_worker.add_object_out_of_scope_callback(ref, callback)
