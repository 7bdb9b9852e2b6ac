"""Runs this package's own functions inside an actor, on the thread that owns its state."""

import asyncio
from collections.abc import Callable
from typing import Any

import ray
from ray.actor import ActorHandle

from snapshot import codec
from snapshot.errors import SnapshotError
from snapshot.ray_compat import (
    actor_classes,
    this_worker,
)

METHOD = "__snapshot_call__"
"""The one untracked method that `@snapshot.actor` adds."""
OWN_METHODS = (METHOD, actor_classes.CALL_METHOD)
_NO_CAUSE = (
    "The actor died unexpectedly before finishing this task.",
    *(f"{field}: " for field in ("class_name", "actor_id", "pid", "name", "namespace", "ip")),
)
"""How those lines of Ray's report of a death begin that say nothing of its cause."""


def control_method(is_async: bool) -> Callable[..., Any]:
    def serial(self: Any, function: Callable[..., Any], *args: Any) -> Any:
        return function(self, *args)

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
    call = getattr(handle, actor_classes.CALL_METHOD)
    return call.options(max_task_retries=0).remote(_in_plain_actor, function, *args)


def _in_plain_actor(instance: Any, function: Callable[..., Any], *args: Any) -> Any:
    loop = this_worker.own_event_loop()
    if loop is None or loop is asyncio._get_running_loop():
        return function(instance, *args)
    return asyncio.run_coroutine_threadsafe(_run(function, instance, args), loop).result()


async def _run(function: Callable[..., Any], instance: Any, args: tuple[Any, ...]) -> Any:
    with codec.awaited_by_caller() as hooks:
        result = function(instance, *args)
    for hook in hooks:
        await hook
    return result


def summary(error: BaseException) -> str:
    """One line for one of Ray's long errors. Of an actor's death it keeps the whole cause."""
    cause = getattr(error, "cause", None)
    if isinstance(error, ray.exceptions.RayTaskError) and isinstance(cause, BaseException):
        error = cause
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    if isinstance(error, ray.exceptions.RayActorError):
        return " ".join([line for line in lines if not line.startswith(_NO_CAUSE)] or lines)
    if isinstance(error, SnapshotError):
        return " ".join(lines)
    if isinstance(error, ray.exceptions.RayError) or len(lines) > 1:
        return lines[-1]
    return f"{type(error).__name__}: {lines[0]}"
