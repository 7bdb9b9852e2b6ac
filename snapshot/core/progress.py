"""What a terminal shows of a loop, and of a save or a load that takes long."""

import io
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from snapshot.core.amounts import first_few
from snapshot.core.log import visible
from snapshot.errors import ROOT

_SLOW_SECONDS = 2.0
_REFRESH_SECONDS = 0.25

_awaited: ContextVar[list[str] | None] = ContextVar("awaited", default=None)
_loop_bars: list[Callable[[str], None]] = []
"""For each loop that shows a bar, the function that sets the text beside it."""


def _is_terminal(stream: object) -> bool:
    """Not a tee that the program has put in its place, which may have only `write`."""
    return isinstance(stream, io.TextIOBase) and stream.isatty()


def _display(*columns: Any, **options: Any) -> Any:
    from rich import progress
    from rich.console import Console

    # The program's own prints pass through this console, to appear above. They stay as typed.
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    return progress.Progress(
        *columns,
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        redirect_stdout=_is_terminal(sys.stdout),
        refresh_per_second=1 / _REFRESH_SECONDS,
        **options,
    )


@contextmanager
def loop_bar(start: int, stop: int | None) -> Iterator[Callable[[int, bool], None]]:
    """Gives a function that takes the steps done, and whether they have just been saved."""
    if not _is_terminal(sys.stderr):
        yield lambda done, saved: None
        return
    from rich import progress

    times = progress.TimeElapsedColumn(), progress.TimeRemainingColumn()
    with _display(progress.BarColumn(), progress.MofNCompleteColumn(), *times) as bar:
        task = bar.add_task("", total=stop, completed=start)
        _loop_bars.append(say := lambda text: bar.update(task, description=text))
        try:
            yield lambda done, saved: bar.update(
                task, completed=done, description=f"saved step {done}" if saved else None
            )
        finally:
            _loop_bars.remove(say)


def waiting_for(paths: Iterable[str]) -> None:
    """Say which actors the save or load under way waits for."""
    if (awaited := _awaited.get()) is not None:
        awaited[:] = paths


@contextmanager
def shown_if_slow(doing: str) -> Iterator[None]:
    """Around a save or a load. `doing` is as in "saving to runs/a"."""
    if _awaited.get() is not None or not _is_terminal(sys.stderr):
        yield
        return
    awaited, ended = list[str](), threading.Event()
    thread = threading.Thread(
        target=_show, args=(doing, awaited, ended), name="snapshot-progress", daemon=True
    )
    token = _awaited.set(awaited)
    thread.start()
    try:
        yield
    finally:
        _awaited.reset(token)
        ended.set()
        thread.join()


def _show(doing: str, awaited: list[str], ended: threading.Event) -> None:
    began = time.monotonic()
    if ended.wait(_SLOW_SECONDS):
        return
    with ExitStack() as cleanup:
        say = _loop_bars[-1] if _loop_bars else cleanup.enter_context(_spinner())
        cleanup.callback(say, "")
        while not ended.is_set():
            text, paths = f"{doing}: {time.monotonic() - began:.0f} s", list(awaited)
            if paths:
                text += f", waiting for {first_few([path or ROOT for path in paths], 1)}"
            say(visible(text))
            ended.wait(_REFRESH_SECONDS)


@contextmanager
def _spinner() -> Iterator[Callable[[str], None]]:
    from rich.progress import SpinnerColumn

    with _display(SpinnerColumn("line"), transient=True) as display:
        task = display.add_task("", total=None)
        yield lambda text: display.update(task, description=text)
