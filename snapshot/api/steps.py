"""The loop behind `Store.steps`: when to save, what a signal does, and the progress bar."""

import numbers
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

from snapshot.core.validate import not_negative, whole

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


def run_steps(
    save: Callable[[int], None],
    start: int,
    stop: int,
    *,
    every: int | None = None,
    every_seconds: float | None = None,
    overhead: float | None = None,
) -> Iterator[int]:
    """Yield `start` to `stop - 1`, and call `save(steps done)` when due and after the last.

    After a stop signal it saves at the end of the step and raises `SystemExit`. A loop that is
    left early saves nothing more, since its step may be half done.
    """
    # Checked here: a generator would not complain until it was first advanced.
    start, stop = whole("start", start, least=0), whole("stop", stop, least=0)
    if every is not None:
        every = whole("every", every, least=1)
    if every_seconds is not None:
        if isinstance(every_seconds, bool) or not isinstance(every_seconds, numbers.Real):
            raise TypeError(f"every_seconds must be a number, not {every_seconds!r}")
        if not every_seconds > 0:
            raise ValueError(f"every_seconds must be above 0, not {every_seconds}")
    if overhead is not None and not 0 < not_negative("overhead", overhead) < 1:
        raise ValueError(f"overhead must be a share of the time, between 0 and 1, not {overhead}")
    return _run(save, start, stop, every, every_seconds, overhead)


def _run(
    save: Callable[[int], None],
    start: int,
    stop: int,
    every: int | None,
    every_seconds: float | None,
    overhead: float | None,
) -> Iterator[int]:
    if start >= stop:
        return
    with _StopRequest() as request, _progress_bar(start, stop) as show:
        saved_at, pause = time.monotonic(), 0.0
        for step in range(start, stop):
            yield step
            done, now = step + 1, time.monotonic()
            if (
                request.signal is not None
                or done == stop
                or (every is not None and done % every == 0)
                or (every_seconds is not None and now - saved_at >= every_seconds)
                or (overhead is not None and pause <= overhead * (now - saved_at + pause))
            ):
                save(done)
                saved_at = time.monotonic()
                pause = saved_at - now
                show(done, saved=True)
                # Only here: a signal just after the test above must wait for the next save.
                request.exit_if_made(done)
            else:
                show(done, saved=False)


class _StopRequest:
    """Notes a stop signal instead of acting on it. Only the main thread can catch signals."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._interrupted = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in _STOP_SIGNALS}
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if threading.current_thread() is not threading.main_thread():
            return  # the collector closed an abandoned loop, on some other thread
        for number in self._previous:
            self.give_back(number)
        if self.signal is not None and kind in (None, GeneratorExit):
            signal.raise_signal(self.signal)  # the loop ended first, and must not swallow it

    def give_back(self, number: int) -> None:
        if signal.getsignal(number) == self._note:
            previous = self._previous[number]
            signal.signal(number, signal.SIG_DFL if previous is None else previous)

    def exit_if_made(self, done: int) -> None:
        if self.signal is not None:
            name = signal.Signals(self.signal).name
            print(f"snapshot: {name}: saved step {done}, exiting", file=sys.stderr)
            raise SystemExit(128 + self.signal)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            if self._interrupted:
                self.signal = None
                raise KeyboardInterrupt
            self._interrupted = True
        if self.signal is None:
            self.signal = number


def _let_child_be_terminated() -> None:
    """A forked child would only note SIGTERM, and `terminate()` then `join()` would never end."""
    while isinstance(
        request := getattr(signal.getsignal(signal.SIGTERM), "__self__", None), _StopRequest
    ):
        request.give_back(signal.SIGTERM)


os.register_at_fork(after_in_child=_let_child_be_terminated)


@contextmanager
def _progress_bar(start: int, stop: int) -> Iterator[Callable[..., None]]:
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda done, saved: None
        return

    from rich import progress
    from rich.console import Console

    # The loop's own prints pass through this console, to appear above the bar. They stay as typed.
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}"),
        console=console,
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("", total=stop, completed=start)
        yield lambda done, saved: bar.update(
            task, completed=done, description=f"saved step {done}" if saved else None
        )
