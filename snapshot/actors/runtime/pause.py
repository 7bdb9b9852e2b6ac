"""A saver's request that a looping actor wait at its next `safepoint()`."""

import threading
import time
from concurrent import futures
from typing import Any


class PauseRequest:
    """What the watcher and the parked calls share."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.wanted = False
        self.free_until = 0.0
        self.releases = 0
        self.job: tuple[Any, futures.Future[Any]] | None = None
        self.watcher: threading.Thread | None = None

    def release(self, seconds: float, still_wanted: bool) -> None:
        with self.changed:
            self.wanted = still_wanted
            self.free_until = time.monotonic() + seconds
            self.releases += 1
            self.changed.notify_all()

    def generation(self) -> int | None:
        """The count of releases that a call should wait out, or `None` if it may pass."""
        with self.changed:
            return self.releases if self.wanted and time.monotonic() >= self.free_until else None
