"""Keeps Ctrl-C from ending the subprocesses of environments: a terminal sends it to them too."""

import gc
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from registry import index
from snapshot.core.holdings import Holdings
from snapshot.errors import SnapshotError
from snapshot.program.users_code import is_users_file

_MOST_SEARCHED = 50_000

shields: dict[type, Callable[[Any], bool]] = {}
"""For a class of vector environment: makes its workers ignore the signal, unless they are busy."""


class InterruptShield:
    """Looks for vector environments whenever this process has new children."""

    def __init__(self) -> None:
        self._children: set[int] = set()

    def renew(self, saved: Callable[[], object]) -> None:
        """Call between steps. Of `saved()`, no other thread may be using anything then."""
        if not (multiprocessing := sys.modules.get("multiprocessing")):
            return
        if (children := {each.pid for each in multiprocessing.active_children()}) <= self._children:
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
            with suppress(OSError, EOFError, AttributeError, SnapshotError):  # A save will say why.
                done.append(by_class[type(envs)](envs))
        if all(done):
            self._children = children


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
