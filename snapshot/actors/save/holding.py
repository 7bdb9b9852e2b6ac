"""When a cut has its actors hold back the calls from outside the graph, and when that lapses."""

import time
from collections.abc import Collection, Mapping
from enum import Enum, auto

from snapshot.core.deadline import Deadline

FIRST_PATIENCE = 0.5
_LEAST_STALL_SECONDS = 2.0


class _Phase(Enum):
    """Which actors hold calls back."""

    ALL_HOLD = auto()
    BUSY_HOLD = auto()
    """A busy actor may wait for an outside task, which in turn waits for an idle actor."""
    NONE_HOLD = auto()
    """Or it may wait for a call to itself."""


class HoldPolicy:
    """Goes through the phases while actors stay busy, each time for twice as long."""

    def __init__(self, deadline: Deadline) -> None:
        self.has_begun = False
        self.expected: Mapping[bytes, frozenset[bytes]] = {}
        """By actor, the task ids of the unfinished calls to it that the cut waits for."""
        self._deadline = deadline
        self.patience = min(FIRST_PATIENCE, deadline.seconds / 8)
        """For how many seconds a phase lasts."""
        self._phase, self._due = _Phase.ALL_HOLD, 0.0
        self._busy: frozenset[bytes] = frozenset()
        self._capture_began: float | None = None
        self._longest_stall = _LEAST_STALL_SECONDS

    def begin(self) -> None:
        if not self.has_begun:
            self.has_begun = True
            self._enter(_Phase.ALL_HOLD)

    def order_for(self, actor: bytes) -> frozenset[bytes] | None:
        """The calls that it is to let in, or `None` for all. Any thread may ask."""
        if not self.has_begun or self._phase is _Phase.NONE_HOLD:
            return None
        if self._phase is _Phase.BUSY_HOLD and actor not in self._busy:
            return None
        stall = min(self._longest_stall, self._deadline.seconds / 2)
        if self._capture_began is not None and self._deadline.idle_seconds > stall:
            return None  # A `get_state` may be waiting for this actor.
        return self.expected.get(actor, frozenset())

    def review(self, busy: Collection[bytes], waits_for_refs: bool) -> bool:
        """Says whether the actors' orders have changed."""
        before, is_due = self._phase, time.monotonic() > self._due
        if not self.has_begun:
            return False
        if not busy and not waits_for_refs:
            self._enter(_Phase.ALL_HOLD)
        elif before is _Phase.ALL_HOLD and is_due:
            self._busy = frozenset(busy)
            self._enter(_Phase.BUSY_HOLD)
        elif before is _Phase.BUSY_HOLD and not waits_for_refs and self._busy.isdisjoint(busy):
            self._enter(_Phase.ALL_HOLD)
        elif before is _Phase.BUSY_HOLD and is_due:
            self._enter(_Phase.NONE_HOLD)
        elif before is _Phase.NONE_HOLD and is_due:
            self._enter(_Phase.ALL_HOLD)
        return self._phase is not before

    def settling(self) -> None:
        """The next capture may be silent for twice as long as the last one took."""
        if self._capture_began is not None:
            took, self._capture_began = time.monotonic() - self._capture_began, None
            self._longest_stall = max(self._longest_stall, 2 * took)
        self._enter(_Phase.ALL_HOLD)

    def capturing(self) -> None:
        self._deadline.touch()
        self._capture_began = time.monotonic()

    def _enter(self, phase: _Phase) -> None:
        if phase is _Phase.ALL_HOLD and self._phase is not phase:
            self.patience = min(2 * self.patience, self._deadline.seconds / 4)
        self._phase, self._due = phase, time.monotonic() + self.patience
