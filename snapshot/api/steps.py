"""When a loop saves: at its intervals, at its end, on a stop signal and before a node goes."""

import numbers
import signal
import time
import warnings
from collections.abc import Callable, Generator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from snapshot.api.stop_signals import StopRequest
from snapshot.core import progress
from snapshot.core.log import log
from snapshot.core.validate import not_negative, whole
from snapshot.errors import BusyError, SnapshotWarning


@dataclass
class Schedule:
    """The keywords of `Store.steps` that say when to save."""

    every: int | None = None
    every_seconds: float | None = None
    overhead: float | None = None
    on_busy: str = "raise"

    def __post_init__(self) -> None:
        if self.every is not None:
            self.every = whole("every", self.every, least=1)
        if (seconds := self.every_seconds) is not None:
            if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real):
                raise TypeError(f"every_seconds must be a number, not {seconds!r}")
            if not seconds > 0:
                raise ValueError(f"every_seconds must be above 0, not {seconds}")
        if (share := self.overhead) is not None and not 0 < not_negative("overhead", share) < 1:
            raise ValueError(f"overhead must be a share of the time, between 0 and 1, not {share}")
        if self.on_busy not in ("raise", "warn"):
            raise ValueError(f'on_busy must be "raise" or "warn", not {self.on_busy!r}')

    @property
    def has_interval(self) -> bool:
        return (self.every, self.every_seconds, self.overhead) != (None, None, None)

    def is_due(self, done: int, since: float, pause: float) -> bool:
        """`since` is the time since the last save, and `pause` how long that took."""
        return (
            (self.every is not None and done % self.every == 0)
            or (self.every_seconds is not None and since >= self.every_seconds)
            or (self.overhead is not None and pause <= self.overhead * (since + pause))
        )


def run_steps(
    save: Callable[[int], None],
    start: int,
    stop: int | None,
    *,
    is_threatened: Callable[[], bool] = lambda: False,
    request: StopRequest | None = None,
    **schedule: Any,
) -> Generator[int, None, None]:
    """Yield `start` to `stop - 1`, and call `save(steps done)` when due and after the last.

    After a stop signal it saves at the end of the step and raises `SystemExit`. A loop that is
    left early saves nothing more, since its step may be half done.

    Args:
        is_threatened: Asked after each step. Says whether to save at once, and go on.
        request: One that the caller has entered, for a loop that runs off the main thread.
    """
    # Checked here: a generator would not complain until it was first advanced.
    start = whole("start", start, least=0)
    stop = None if stop is None else whole("stop", stop, least=0)
    return _run(save, start, stop, Schedule(**schedule), is_threatened, request)


def _run(
    save: Callable[[int], None],
    done: int,
    stop: int | None,
    schedule: Schedule,
    is_threatened: Callable[[], bool],
    given: StopRequest | None,
) -> Generator[int, None, None]:
    if stop is not None and done >= stop:
        return
    with (
        nullcontext(given) if given else StopRequest() as request,
        progress.loop_bar(done, stop) as show,
    ):
        saved_at, pause, retry_at = time.monotonic(), 0.0, None
        while done != stop:
            yield done
            done, now = done + 1, time.monotonic()
            request.take_back_sigterm()
            is_last = request.signal is not None or done == stop
            is_due = schedule.is_due(done, now - saved_at, pause)
            if not (is_threatened() or is_last or (now >= retry_at if retry_at else is_due)):
                show(done, False)
                continue
            try:
                save(done)
            except BusyError as error:
                if is_last or schedule.on_busy == "raise":
                    raise
                message = f"step {done} is not saved, and the loop will try again: {error}"
                warnings.warn(message, SnapshotWarning, stacklevel=2)
                # After as long as this attempt took, so that the run keeps half of its time.
                retry_at = 2 * time.monotonic() - now
                show(done, False)
                continue
            saved_at, retry_at = time.monotonic(), None
            pause = saved_at - now
            show(done, True)
            # Only here: a signal just after the test above must wait for the next save.
            if request.signal is not None:
                name = signal.Signals(request.signal).name
                log.warning("%s: saved step %d, exiting", name, done)
                raise SystemExit(128 + request.signal)
