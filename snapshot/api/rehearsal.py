"""The script's side of `snapshot rehearse`. Outside a rehearsal these functions add nothing."""

import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from snapshot.api import steps
from snapshot.core.redirection import check_writable, under_way
from snapshot.core.rehearsal_folder import Deed

_SECONDS_TO_BE_KILLED = 30

_unsaved_steps: ContextVar[int] = ContextVar("unsaved_steps", default=0)


def note(deed: Deed, place: str, error: str = "") -> None:
    if (rehearsal := under_way()) and rehearsal[0].holds(place):
        rehearsal[0].note(deed, place, error=error)


@contextmanager
def loading(place: str) -> Iterator[None]:
    """Notes how a load ends, since the script may catch its error."""
    rehearsal = under_way()
    if rehearsal:
        note(Deed.READ, place)
    try:
        yield
    except Exception as error:
        if rehearsal:
            was_saved = place in rehearsal[0].places[Deed.SAVED]
            is_absent = isinstance(error, FileNotFoundError) and not was_saved
            text = "".join(traceback.format_exception_only(error)).strip()
            note(Deed.MISSED if is_absent else Deed.LOAD_FAILED, place, text)
        raise
    note(Deed.LOADED, place)


def saved(place: str, background: Future[Any] | None = None) -> None:
    """Call after each save to a store. Never returns from the one at which the run is to end."""
    if not (rehearsal := under_way()):
        return
    if background and Future.exception(background):  # Waits, and leaves a failure unseen.
        return
    folder, plan = rehearsal
    folder.note(Deed.SAVED, place, _unsaved_steps.get())
    if place not in folder.main_stores:
        return
    if folder.saves in (1, plan.at):
        with suppress(OSError):  # Another process may prune its own store meanwhile.
            shutil.copytree(folder.stores, folder.copy_at(folder.saves), copy_function=_link)
    if folder.saves == plan.kill or (plan.steps is not None and folder.steps >= plan.steps):
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        folder.note(Deed.HALTED, place)
        # The command kills all processes at once, so that no wrapper gets to its next line.
        time.sleep(_SECONDS_TO_BE_KILLED)
        os.kill(os.getpid(), signal.SIGKILL)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def run_steps(
    place: str, save: Callable[[int], None], start: int, stop: int | None, **interval: Any
) -> Generator[int, None, None]:
    """As `steps.run_steps`. In a rehearsal the clock has no say, so that all runs save alike."""
    usual = steps.run_steps(save, start, stop, **interval)
    if not (rehearsal := under_way()):
        return usual
    check_writable(place)
    folder, plan = rehearsal
    folder.note(Deed.LOOPED, place)
    every = interval.get("every")
    end = sys.maxsize if stop is None else stop
    end = end if plan.steps is None else min(end, start + plan.steps - folder.steps)
    saves_before_end = (end - 1) // every - start // every if every else 0
    is_too_rare = folder.saves + saves_before_end < plan.at
    last_saved = start

    def save_if_due(done: int) -> None:
        nonlocal last_saved
        if (
            done == stop
            or (every and done % every == 0)
            or (is_too_rare and folder.saves < plan.at)
            or (plan.steps is not None and folder.steps + done - last_saved >= plan.steps)
        ):
            token = _unsaved_steps.set(done - last_saved)
            try:
                save(done)
            finally:
                _unsaved_steps.reset(token)
            last_saved = done

    return steps.run_steps(save_if_due, start, stop, every=1, request=interval.get("request"))
