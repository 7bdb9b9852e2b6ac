"""The calls that this process has sent to `@snapshot.actor`s and that have not finished.

A call that waits for an argument is known to its sender alone, so a cut must ask the senders.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray

from snapshot.actors.runtime import incoming
from snapshot.ray_compat import (
    actor_handles,
    object_refs,
    this_worker,
)

_SWEEP_SECONDS = 0.02
_MOST_LISTED = 1024


@dataclass(frozen=True)
class Unfinished:
    """One sender's unfinished calls to one actor."""

    count: int
    methods: dict[bytes, str]
    """By task id, for the oldest of them."""


sent = 0
_calls: deque[tuple[ray.ObjectRef, str, object]] = deque()
_sweeping = threading.Lock()
_wake = threading.Event()
_sweeper: threading.Thread | None = None
_savers: set[threading.Thread] = set()
_open = threading.Event()
_open.set()
_free_until = 0.0


class CallTracker:
    """A method's `__ray_invocation_decorator__`: it runs in whichever process sends a call."""

    def __init__(self, method: str, inner: Callable[..., Any] | None) -> None:
        self.method, self.inner = method, inner

    def __call__(self, invocation: Callable[..., Any]) -> Callable[..., Any]:
        wants_nothing = actor_handles.demand_a_result(invocation)
        send = self.inner(invocation) if self.inner else invocation

        def tracked(args: Any, kwargs: Any) -> Any:
            if not _open.is_set() and threading.current_thread() not in _savers:
                _open.wait()
            result = send(args, kwargs)
            _record(result, self.method)
            return None if wants_nothing else result

        return tracked


def _record(result: Any, method: str) -> None:
    global sent
    if type(result) is not ray.ObjectRef:
        if isinstance(result, ray.ObjectRefGenerator):
            result = result.completed()
        elif isinstance(result, list):
            result = result[0]
        else:
            return  # Another invocation decorator has made something else of it.
    _calls.append((result, method, this_worker.connection_id()))
    if incoming.capturing is None:  # A `get_state` that calls an actor changes nothing here.
        sent += 1
    if not _wake.is_set():
        _wake_sweeper()


def _wake_sweeper() -> None:
    global _sweeper
    _wake.set()
    if _sweeper is None:
        _sweeper = threading.Thread(target=_sweep_forever, name="snapshot-outbox", daemon=True)
        _sweeper.start()


def _sweep_forever() -> None:
    """A ref pins its result, so finished ones are dropped soon, at a small share of the time."""
    cost = 0.0
    while _wake.wait():
        time.sleep(max(_SWEEP_SECONDS, 50 * cost))
        _wake.clear()
        began = time.thread_time()
        if _sweep():
            _wake.set()
        cost = time.thread_time() - began


def _sweep() -> list[tuple[ray.ObjectRef, str, object]]:
    with this_worker.connection() as connection, _sweeping:
        taken = [_calls.popleft() for _ in range(len(_calls))]
        calls = [call for call in taken if connection is not None and call[2] is connection]
        if calls:
            refs = [ref for ref, _, _ in calls]
            waiting = set(ray.wait(refs, num_returns=len(refs), timeout=0, fetch_local=False)[1])
            calls = [call for call in calls if call[0] in waiting]
            _calls.extendleft(reversed(calls))
        return calls


def unfinished() -> dict[bytes, Unfinished]:
    """By the id of the actor that they were sent to."""
    by_target: dict[bytes, list[tuple[ray.ObjectRef, str]]] = {}
    for ref, method, _ in _sweep():
        by_target.setdefault(object_refs.target_of(ref), []).append((ref, method))
    return {
        target: Unfinished(
            len(calls), {object_refs.task_of(ref): method for ref, method in calls[:_MOST_LISTED]}
        )
        for target, calls in by_target.items()
    }


@contextmanager
def other_threads_held() -> Iterator[None]:
    """Make the saver's other threads wait to send, or their traffic would put the cut off."""
    _savers.add(threading.current_thread())
    _open.clear()
    try:
        yield
    finally:
        _savers.discard(threading.current_thread())
        _open.set()


def free_other_threads(seconds: float) -> None:
    """Let them send for a while: an actor may be waiting for what they have to send."""
    global _free_until
    _free_until = time.monotonic() + seconds
    _open.set()


def hold_other_threads() -> None:
    """Hold them again, once that while is over."""
    if _savers and time.monotonic() >= _free_until:
        _open.clear()
