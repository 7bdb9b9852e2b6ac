"""Keeps Ctrl-C from ending the workers of environments and loaders, which get it too."""

import gc
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from registry import Refusal, index
from snapshot.core.holdings import Holdings
from snapshot.errors import SnapshotError
from snapshot.program.users_code import is_users_file

_MOST_SEARCHED = 50_000

shields: dict[type, Callable[[Any], bool]] = {}
"""For a class that has worker processes: has them call `ignore`, and says so unless it is busy."""


def ignore(*_: object) -> None:
    """Runs in a worker. It leaves SIGTERM alone, by which its parent ends it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)


class InterruptShield:
    """Looks for the holders of workers whenever this process has new children."""

    def __init__(self) -> None:
        self._children: set[int] = set()
        self._missed_one = False

    def renew(self, saved: Callable[[], object], in_loop: bool) -> None:
        """Call between steps. Of `saved()`, no other thread may be using anything then."""
        if not (multiprocessing := sys.modules.get("multiprocessing")):
            return
        children = {
            each.pid
            for each in multiprocessing.active_children()
            # One that is forked in a loop has the loop's own handlers.
            if not (in_loop and getattr(each._popen, "method", None) == "fork")
        }
        if children <= self._children and not self._missed_one:
            return
        index.wake()
        by_class = {sub: shield for cls, shield in shields.items() for sub in _family(cls)}
        found = [
            e for e in (gc.get_referrers(*by_class) if by_class else ()) if type(e) in by_class
        ]
        if found and _other_threads_run_users_code():
            held = Holdings(saved(), _MOST_SEARCHED)
            found = [envs for envs in found if envs in held]
        done = []
        for envs in found:
            # What goes wrong here, a save will report with its path.
            with suppress(OSError, EOFError, AttributeError, Refusal, SnapshotError):
                done.append(by_class[type(envs)](envs))
        self._children, self._missed_one = self._children | children, not all(done)


def _family(cls: Any) -> Iterator[type]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _family(subclass)


def _other_threads_run_users_code() -> bool:
    return any(
        is_users_file(frame.f_code.co_filename)
        for thread, top in sys._current_frames().items()
        if thread != threading.get_ident()
        for frame, _ in traceback.walk_stack(top)
    )
