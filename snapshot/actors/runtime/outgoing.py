"""The calls that this process has sent to `@snapshot.actor`s and that have not finished.

A call that waits for an argument is known to its sender alone, so a cut must ask the senders.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray

from snapshot.ray_compat import (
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


class OutgoingCalls:
    """Keeps the ref of each call until it is done, and can hold back this process's senders."""

    def __init__(self) -> None:
        self.sent = 0
        self._calls: deque[tuple[ray.ObjectRef, str, object]] = deque()
        self._sweeping = threading.Lock()
        self._wake = threading.Event()
        self._sweeper: threading.Thread | None = None
        self._savers: set[threading.Thread] = set()
        self._open = threading.Event()
        self._open.set()
        self._free_until = 0.0

    def wait_to_send(self) -> None:
        if not self._open.is_set() and threading.current_thread() not in self._savers:
            self._open.wait()

    def record(self, result: Any, method: str, changes_state: bool) -> None:
        if type(result) is not ray.ObjectRef:
            if isinstance(result, ray.ObjectRefGenerator):
                result = result.completed()
            elif isinstance(result, list):
                result = result[0]
            else:
                return  # Another invocation decorator has made something else of it.
        self._calls.append((result, method, this_worker.connection_id()))
        if changes_state:
            self.sent += 1
        if not self._wake.is_set():
            self._wake_sweeper()

    def _wake_sweeper(self) -> None:
        self._wake.set()
        if self._sweeper is None:
            self._sweeper = threading.Thread(
                target=self._sweep_forever, name="snapshot-outgoing", daemon=True
            )
            self._sweeper.start()

    def _sweep_forever(self) -> None:
        """A ref pins its result, so drop finished ones soon, in a small share of the time."""
        cost = 0.0
        while self._wake.wait():
            time.sleep(max(_SWEEP_SECONDS, 50 * cost))
            self._wake.clear()
            began = time.thread_time()
            if self._sweep():
                self._wake.set()
            cost = time.thread_time() - began

    def _sweep(self) -> list[tuple[ray.ObjectRef, str, object]]:
        with this_worker.connection() as connection, self._sweeping:
            taken = [self._calls.popleft() for _ in range(len(self._calls))]
            calls = [call for call in taken if connection is not None and call[2] is connection]
            if calls:
                refs = [ref for ref, _, _ in calls]
                waiting = set(
                    ray.wait(refs, num_returns=len(refs), timeout=0, fetch_local=False)[1]
                )
                calls = [call for call in calls if call[0] in waiting]
                self._calls.extendleft(reversed(calls))
            return calls

    def unfinished(self) -> dict[bytes, Unfinished]:
        """By the id of the actor that they were sent to."""
        by_target: dict[bytes, list[tuple[ray.ObjectRef, str]]] = {}
        for ref, method, _ in self._sweep():
            by_target.setdefault(object_refs.target_of(ref), []).append((ref, method))
        return {
            target: Unfinished(
                len(calls),
                {object_refs.task_of(ref): method for ref, method in calls[:_MOST_LISTED]},
            )
            for target, calls in by_target.items()
        }

    @contextmanager
    def other_threads_held(self) -> Iterator[None]:
        """Make the saver's other threads wait to send, or their calls would put the cut off."""
        self._savers.add(threading.current_thread())
        self._open.clear()
        try:
            yield
        finally:
            self._savers.discard(threading.current_thread())
            self._open.set()

    def free_other_threads(self, seconds: float) -> None:
        """Let them send for a while: an actor may be waiting for what they have to send."""
        self._free_until = time.monotonic() + seconds
        self._open.set()

    def hold_other_threads(self) -> None:
        """Hold them again, once that while is over."""
        if self._savers and time.monotonic() >= self._free_until:
            self._open.clear()
