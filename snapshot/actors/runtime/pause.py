"""A saver's request that a looping actor wait at its next `safepoint()`."""

import threading
import time
from collections.abc import Callable


class PauseRequest:
    """What the watcher and the parked calls share."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.wanted = False
        self.free_until = 0.0
        self.releases = 0
        self.job: Callable[[], None] | None = None
        self.connected = threading.Lock()
        """Taken while a saver has a connection to this actor."""
        self._worker: threading.Thread | None = None
        self.watcher: threading.Thread | None = None

    def release(self, seconds: float, still_wanted: bool) -> None:
        with self.changed:
            self.wanted = still_wanted
            self.free_until = time.monotonic() + seconds
            self.releases += 1
            self.changed.notify_all()

    def run_job(self) -> None:
        """A capture runs on a thread that owns the state, and not on the connection's."""
        with self.changed:
            job, self.job = self.job, None
        if job:
            self._worker = threading.current_thread()
            try:
                job()
            finally:
                self._worker = None

    def is_working(self) -> bool:
        return self._worker is threading.current_thread()

    def generation(self) -> int | None:
        """The count of releases that a call should wait out, or `None` if it may pass."""
        with self.changed:
            return self.releases if self.wanted and time.monotonic() >= self.free_until else None
