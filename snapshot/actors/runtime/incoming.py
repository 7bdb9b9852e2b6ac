"""The calls that this process's actor is running.

A process holds at most one actor, so this is module state: nothing is added to the user's
instance, and nothing here travels with a pickled class.
"""

import asyncio
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from snapshot.errors import RestoreError
from snapshot.ray_compat import (
    this_worker,
)

Strand = threading.Thread | asyncio.Task[Any]
"""What runs one call at a time."""


@dataclass(slots=True, eq=False)
class RunningCall:
    method: str
    task: Any
    """Ray's id for the call."""
    adopted: bool = False
    """Not started by Ray: a thread or task of the user's that has called `safepoint()`."""
    loops: bool = False
    """It has called `safepoint()`."""
    awaits: bool = False
    """It awaits `safepoint()`, so parking it need not block the event loop."""
    parked: bool = False
    blocks_loop: bool = False


INCARNATION = os.urandom(8)
"""Tells a restarted actor from the one before it."""

instance: Any = None
"""This process's actor, if it is a `@snapshot.actor` or was restored."""
options: dict[str, Any] | None = None
"""The Ray options that it was created with."""
fault: str | None = None
"""Why it has no state and must not serve."""

running: dict[Strand, RunningCall] = {}
started = 0
capturing: threading.Thread | None = None
_gate = threading.Lock()


def current_strand() -> Strand:
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or threading.current_thread()


def is_registered() -> bool:
    return hasattr(type(instance), "__snapshot_actor__")


def is_empty(candidate: object) -> bool:
    """Whether this is the actor, with no state and none on its way in."""
    return candidate is instance and fault is not None and capturing is None


def is_rays_thread(strand: Strand) -> bool:
    """Ray runs calls on the main thread, or on threads that Python did not start."""
    return strand is threading.main_thread() or isinstance(strand, threading._DummyThread)


def enter(method: str, adopted: bool = False) -> Strand | None:
    """Count a call in, once no capture is under way. Gives `None` for one not from Ray."""
    global started
    strand = current_strand()
    if instance is None or strand in running or capturing is threading.current_thread():
        return None
    with _gate:
        if fault:
            raise RestoreError(fault)
        started += 1
        running[strand] = RunningCall(method, this_worker.current_task(), adopted)
    return strand


def leave(strand: Strand | None) -> None:
    if strand is not None:
        del running[strand]


def unpark(call: RunningCall) -> None:
    """Going on from a safepoint changes the state as a new call would."""
    global started
    with _gate:
        started += 1
        call.parked = False


@contextmanager
def frozen() -> Iterator[None]:
    """Let no call start, and none leave its safepoint."""
    global capturing
    with _gate:
        capturing = threading.current_thread()
        try:
            yield
        finally:
            capturing = None


def calls() -> list[RunningCall]:
    """The unfinished calls."""
    for strand, call in list(running.items()):
        if call.adopted and _has_ended(strand):
            running.pop(strand, None)
    return list(running.values())


def resting() -> list[RunningCall]:
    """The calls that are parked, or that only wait for tasks which are."""
    current = dict(running)
    parked = {strand for strand, call in current.items() if call.parked}
    return [call for s, call in current.items() if s in parked or _only_awaits(s, parked)]


def _has_ended(strand: Strand) -> bool:
    return strand.done() if isinstance(strand, asyncio.Task) else not strand.is_alive()


def _only_awaits(strand: Strand, tasks: set[Strand]) -> bool:
    """Whether it is stopped at `await task` or `await asyncio.gather(...)`, of these alone."""
    waiter = getattr(strand, "_fut_waiter", None)
    awaited = [] if waiter is None else getattr(waiter, "_children", [waiter])
    unfinished = {future for future in awaited if not future.done()}
    return bool(unfinished) and unfinished <= tasks
