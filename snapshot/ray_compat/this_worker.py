"""What Ray knows about this process: its connection, its job and the actor that it runs."""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import ray

from snapshot.ray_compat import if_imported, probe

worker = probe.module("ray._private.worker")


@contextmanager
def connection() -> Iterator[object | None]:
    """Hold off `ray.shutdown`, which kills a process whose other threads are inside Ray.

    Gives a value that differs for each `ray.init`, or `None` when there is no cluster.
    """
    with worker._connect_or_shutdown_lock:
        yield connection_id()


def connection_id() -> object | None:
    this = worker.global_worker
    return this.node if this.connected and not if_imported.is_forked_from_ray() else None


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


def call_after_each_init(function: Callable[[], None]) -> None:
    worker._post_init_hooks.append(function)


def unfinished_tasks(earlier_calls: Iterable[Any] = ()) -> dict[bytes, bytes]:
    """From the id of each task that this thread has started, to that of the actor which it calls.

    Ray files a task under the call that started it, so an actor must name its `earlier_calls`.
    """
    this = worker.global_worker
    parents = {current_task(), ray.TaskID.for_driver_task(this.current_job_id), *earlier_calls}
    return {
        task.binary(): task.actor_id().binary()
        for parent in parents
        for task in this.core_worker.get_pending_children_task_ids(parent)
    }


def has_passed_refs_to_unfinished_tasks() -> bool:
    """Whichever thread or call started them. Such a task may still be waiting for an argument."""
    counts = worker.global_worker.core_worker.get_all_reference_counts()
    return any(row["submitted"] for row in counts.values())
