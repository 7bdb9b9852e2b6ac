"""What a loop watches between its steps, so that a preemption finds it able to save."""

import os
import sys
import time
from collections.abc import Callable, Iterable

from snapshot.adapters.support.interrupts import InterruptShield
from snapshot.core.log import log
from snapshot.errors import Notice

_POLL_SECONDS = 0.1
_JOB_FOLDER = f"{os.sep}runtime_resources{os.sep}working_dir_files{os.sep}"


class PreemptionWatch:
    """One store's watch for draining nodes and for new subprocesses."""

    def __init__(self) -> None:
        self._shield = InterruptShield()
        self._draining: set[str] = set()
        self._due = 0.0

    def loop_begins(self, saved: Callable[[], object]) -> None:
        self._shield.renew(saved, in_loop=False)

    def is_threatened(self, saved: Callable[[], object], members: Iterable[bytes]) -> bool:
        """Whether a node of the run has begun to drain since the last call."""
        if (now := time.monotonic()) < self._due:
            return False
        self._due = now + _POLL_SECONDS
        self._shield.renew(saved, in_loop=True)
        if "ray" not in sys.modules:
            return False
        from snapshot.actors.draining import newly_draining  # Late, since it imports Ray.

        if nodes := newly_draining(self._draining, members):
            log.warning("saving now, since a node of this run is draining: %s", ", ".join(nodes))
        return bool(nodes)


def of_location(path: str) -> list[Notice]:
    """A relative path in a Ray job with a `working_dir` leads into Ray's copy of that folder."""
    if "://" in path or _JOB_FOLDER not in os.path.realpath(path):
        return []
    reason = (
        "lies in the temporary copy of a Ray job's working_dir, which Ray deletes after the job, "
        "so the run cannot resume: give the store an absolute path on a lasting disk, or a URL"
    )
    return [Notice(path, "", reason, "temporary-store", certain=True)]
