"""The clock behind `timeout=`."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real

DEFAULT_TIMEOUT = 300.0

TIMEOUT: ContextVar[float | None] = ContextVar("timeout", default=DEFAULT_TIMEOUT)
"""The timeout of the save or load in progress, for adapters that wait on other processes."""


@contextmanager
def limit(timeout: float | None) -> Iterator[None]:
    """Make `timeout` the deadline of every adapter that runs in this block."""
    token = TIMEOUT.set(timeout)
    try:
        yield
    finally:
        TIMEOUT.reset(token)


class Deadline:
    """Expires after `timeout` seconds without progress. `None` never expires."""

    def __init__(self, timeout: float | None) -> None:
        if timeout is not None:
            if isinstance(timeout, bool) or not isinstance(timeout, Real):
                raise TypeError(f"timeout must be seconds or None, not {timeout!r}")
            if not timeout > 0:
                raise ValueError(f"timeout must be above 0, or None for no limit, not {timeout!r}")
        self.seconds = math.inf if timeout is None else float(timeout)
        self.touch()

    def touch(self) -> None:
        """Note progress. Any thread may."""
        self._touched = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._touched

    @property
    def expired(self) -> bool:
        return self.idle_seconds >= self.seconds

    @property
    def timeout(self) -> float | None:
        """The whole allowance, as the standard library and Ray take it."""
        return None if self.seconds == math.inf else self.seconds

    def __str__(self) -> str:
        return f"{self.seconds:g} s"
