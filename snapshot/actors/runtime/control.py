"""Runs this package's own functions inside an actor, on the thread that owns its state."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any

import ray
from ray.actor import ActorHandle

from snapshot.actors.runtime import incoming, outgoing
from snapshot.core.deadline import DEFAULT_TIMEOUT, Deadline
from snapshot.errors import BusyError, RestoreError, SnapshotError
from snapshot.ray_compat import (
    actor_handles,
    gcs,
    this_worker,
)

METHOD = "__snapshot_call__"
"""The one untracked method that `@snapshot.actor` adds."""
OWN_METHODS = (METHOD, "__ray_call__")


def control_method(is_async: bool) -> Callable[..., Any]:
    def serial(self: Any, function: Callable[..., Any], *args: Any) -> Any:
        return _finish(function(self, *args))

    async def on_loop(self: Any, function: Callable[..., Any], *args: Any) -> Any:
        return await _run(function, self, args)

    method = on_loop if is_async else serial
    method.__name__ = METHOD
    return method


def is_registered(subject: Any) -> bool:
    """Whether a handle, an `ActorClass` or an instance is that of a `@snapshot.actor`."""
    return hasattr(subject if isinstance(subject, ActorHandle) else type(subject), METHOD)


def send(handle: ActorHandle, function: Callable[..., Any], *args: Any) -> ray.ObjectRef:
    """Start `function(instance, *args)` in any actor. It does not count as a call."""
    if is_registered(handle):
        return getattr(handle, METHOD).options(max_task_retries=0).remote(function, *args)
    return handle.__ray_call__.options(max_task_retries=0).remote(_in_plain_actor, function, *args)


def _in_plain_actor(instance: Any, function: Callable[..., Any], *args: Any) -> Any:
    loop = this_worker.own_event_loop()
    if loop is None:
        return _finish(function(instance, *args))
    if loop is asyncio._get_running_loop():
        return function(instance, *args)
    return asyncio.run_coroutine_threadsafe(_run(function, instance, args), loop).result()


async def _run(function: Callable[..., Any], instance: Any, args: tuple[Any, ...]) -> Any:
    result = function(instance, *args)
    return await result if inspect.iscoroutine(result) else result


def _finish(result: Any) -> Any:
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def summary(error: BaseException) -> str:
    """One line for one of Ray's long errors, whose last line usually gives the cause."""
    cause = getattr(error, "cause", None)
    if isinstance(error, ray.exceptions.RayTaskError) and isinstance(cause, BaseException):
        error = cause
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    if isinstance(error, SnapshotError):
        return " ".join(lines)
    if isinstance(error, ray.exceptions.RayError) or len(lines) > 1:
        return lines[-1]
    return f"{type(error).__name__}: {lines[0]}"


def run_inside(
    handle: ActorHandle,
    function: Callable[..., Any],
    *args: Any,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Any:
    """Return `function(instance, *args)`, run in the actor while it serves no call."""
    deadline = Deadline(timeout)
    identity = actor_handles.actor_id(handle)
    while not deadline.expired:
        # Async and threaded actors keep no order, so this process's earlier calls go first.
        if identity not in outgoing.unfinished():
            ref = send(handle, _when_idle, function, *args)
            if not ray.wait([ref], timeout=deadline.timeout)[0]:
                ray.cancel(ref)
                break
            if outcome := ray.get(ref):
                return outcome[0]
        time.sleep(0.002)
    running = ", ".join(gcs.running_methods().get(identity, ["a call"]))
    raise BusyError(
        f"{actor_handles.class_name_of(handle)} was still running {running} after {deadline}"
    )


def _when_idle(instance: Any, function: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
    with incoming.frozen():
        if incoming.fault:
            raise RestoreError(incoming.fault)
        if incoming.calls():
            return ()
        incoming.started += 1  # It may change the state, so a cut under way must notice.
        return (function(instance, *args),)
