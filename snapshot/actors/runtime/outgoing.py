"""The calls that this process has sent to `@snapshot.actor`s and that have not finished.

A call that waits for an argument is known to its sender alone, so a cut must ask the senders.
"""

import threading
import time
from collections.abc import Container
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
    """Keeps the ref of each call until it is done."""

    def __init__(self) -> None:
        self.sent = 0
        self._calls: dict[int, tuple[ray.ObjectRef, str, object]] = {}
        """By the `id` of the ref: the ref, the method, and the cluster."""
        self._sweeping = threading.Lock()
        self._wake = threading.Event()
        self._sweeper: threading.Thread | None = None

    def record(self, result: Any, method: str, changes_state: bool) -> None:
        if type(result) is not ray.ObjectRef:
            if isinstance(result, ray.ObjectRefGenerator):
                result = result.completed()
            elif isinstance(result, list):
                result = result[0]
            else:
                return  # Another invocation decorator has made something else of it.
        self._calls[id(result)] = result, method, this_worker.connection_id()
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
        """`ray.wait` raises in a call that is cancelled, and nothing may be forgotten then."""
        with this_worker.connection() as connection, self._sweeping:
            calls = list(self._calls.values())
            refs = [ref for ref, _, on in calls if connection is not None and on is connection]
            if refs:
                refs = ray.wait(refs, num_returns=len(refs), timeout=0, fetch_local=False)[1]
            waiting = set(refs)
            for ref, _, on in calls:
                if on is not connection or ref not in waiting:
                    del self._calls[id(ref)]
            return [call for call in calls if id(call[0]) in self._calls]

    def tasks(self) -> frozenset[bytes]:
        """The task ids of the calls that are unfinished now."""
        return frozenset(object_refs.task_of(ref) for ref, _, _ in self._sweep())

    def unfinished(self, among: Container[bytes] | None = None) -> dict[bytes, Unfinished]:
        """By the id of the actor that they were sent to. `among` holds the task ids that count."""
        by_target: dict[bytes, list[tuple[ray.ObjectRef, str]]] = {}
        for ref, method, _ in self._sweep():
            if among is not None and object_refs.task_of(ref) not in among:
                continue
            by_target.setdefault(object_refs.target_of(ref), []).append((ref, method))
        return {
            target: Unfinished(
                len(calls),
                {object_refs.task_of(ref): method for ref, method in calls[:_MOST_LISTED]},
            )
            for target, calls in by_target.items()
        }
