"""The lines that a store's loops log: where each run starts, and its saves."""

import logging
import math
import time

from snapshot.api.positions import Position
from snapshot.core.amounts import counted, size
from snapshot.core.catalog import Kind
from snapshot.core.log import log
from snapshot.pipeline.info import SnapshotInfo, catalog_of

_QUIET_SECONDS = 60.0
"""Saves that follow a logged one sooner than this are logged at the level DEBUG."""


class LoopLog:
    """Keeps a batch log short, however often a loop saves."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._logged_at = -math.inf
        self._unlogged = 0

    def started(self, position: Position, stop: int | None, has_interval: bool) -> None:
        if origin := position.origin:
            actors = sum(node.kind is Kind.ACTOR for node in catalog_of(origin).nodes)
            line = (
                f"resuming {self._path} at step {position.step}: {counted(actors, 'actor')} and "
                f"{size(origin.total_bytes)} loaded in {position.load_seconds:.1f} s"
            )
        else:
            line = f"starting a new run in {self._path} at step {position.step}"
        if stop is not None and position.step >= stop:
            line += "; no steps are left"
        elif not has_interval:
            when = "on a stop signal" if stop is None else "at the end"
            line += f"; it saves only {when}, unless given every=, every_seconds= or overhead="
        log.info("%s", line)

    def rewound(self, step: int | None) -> None:
        log.warning(
            "rewound %s to step %s, which the loop was given; the later snapshots are kept as "
            "abandoned",
            self._path,
            step,
        )

    def saved(self, info: SnapshotInfo, is_last: bool) -> None:
        line = (
            f"saved step {info.step} to {self._path}: {size(info.total_bytes)} "
            f"({size(info.written_bytes)} written) in {info.seconds or 0:.2f} s"
        )
        if info.pause_seconds != info.seconds:
            line += f", with a pause of {info.pause_seconds or 0:.2f} s"
        if not is_last and time.monotonic() - self._logged_at < _QUIET_SECONDS:
            self._unlogged += 1
            log.debug("%s", line)
            return
        if self._unlogged and not log.isEnabledFor(logging.DEBUG):
            line += f" (and {counted(self._unlogged, 'earlier save')} since the last line)"
        self._logged_at, self._unlogged = time.monotonic(), 0
        log.info("%s", line)
