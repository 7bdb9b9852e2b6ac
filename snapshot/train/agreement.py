"""The saves that depend on a clock or on a preemption, which all ranks must make at one step."""

import time

import ray.train
from ray.train.collective import broadcast_from_rank_zero

from snapshot.api.steps import Schedule
from snapshot.core.log import log

_POLL_SECONDS = 0.1
_MOST_SKIPPED = 32


class Agreement:
    """Rank 0 decides. It also says after how many steps to ask again, so short steps stay fast."""

    def __init__(self, schedule: Schedule, is_first_rank: bool) -> None:
        self._schedule = Schedule(None, schedule.every_seconds, schedule.overhead)
        self._is_first_rank = is_first_rank
        self._saved_at = self._asked_at = time.monotonic()
        self._pause = 0.0
        self._interval = self._left = 1
        self._preempted: set[str] = set()

    def is_due(self) -> bool:
        """Every rank calls this after every step, and all get the same answer."""
        self._left -= 1
        if self._left:
            return False
        is_preempted = self._is_newly_preempted()
        now = time.monotonic()
        is_due = self._schedule.is_due(0, now - self._saved_at, self._pause)
        fitting = _POLL_SECONDS * self._interval / max(now - self._asked_at, 1e-6)
        interval = max(1, min(int(fitting), 2 * self._interval, _MOST_SKIPPED))
        is_due, self._interval = broadcast_from_rank_zero((is_due, interval))
        self._left, self._asked_at = self._interval, time.monotonic()
        return is_due or is_preempted

    def saved(self, began: float) -> None:
        self._saved_at = time.monotonic()
        self._pause = self._saved_at - began

    def _is_newly_preempted(self) -> bool:
        """Train gives every rank the same answer. Older versions of Ray do not tell."""
        info = getattr(ray.train, "get_preemption_info", lambda: None)()
        nodes = set(info.preempted_node_ids if info else ()) - self._preempted
        self._preempted |= nodes
        if nodes and self._is_first_rank:
            log.warning("saving now, since a node of this run is draining: %s", ", ".join(nodes))
        return bool(nodes)
