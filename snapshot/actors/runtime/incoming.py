"""A call that an actor is running, and the thread or asyncio task that runs it."""

import asyncio
import threading
from dataclasses import dataclass
from typing import Any

Strand = threading.Thread | asyncio.Task[Any]
"""What runs one call at a time."""


@dataclass(slots=True, eq=False)
class RunningCall:
    """A call of an actor's method that has begun and not ended."""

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


def current_strand() -> Strand:
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or threading.current_thread()


def is_rays_thread(strand: Strand) -> bool:
    """Ray runs calls on the main thread, or on threads that Python did not start."""
    return strand is threading.main_thread() or isinstance(strand, threading._DummyThread)


def has_ended(strand: Strand) -> bool:
    return strand.done() if isinstance(strand, asyncio.Task) else not strand.is_alive()


def only_awaits(strand: Strand, tasks: set[Strand]) -> bool:
    """Whether it is stopped at `await task` or `await asyncio.gather(...)`, of these alone."""
    waiter = getattr(strand, "_fut_waiter", None)
    awaited = [] if waiter is None else getattr(waiter, "_children", [waiter])
    unfinished = {future for future in awaited if not future.done()}
    return bool(unfinished) and unfinished <= tasks
