"""Notices the containers that another thread changes while a graph is encoded.

No hook of the pickler sees a list, a dict or a set, and a list that loses its first item meanwhile
is written with a gap. So their items are noted before the encode, and compared after it.
"""

import sys
import threading
import traceback
from collections import OrderedDict, deque
from collections.abc import Iterator
from operator import is_
from types import FrameType
from typing import Any

from snapshot.codec.interpreter import collector_paused
from snapshot.core.holdings import Holdings

_MOST_OBJECTS = 100_000
_ITERATORS = frozenset(cls.__iter__ for cls in (list, dict, set, deque, OrderedDict))
"""No thread can interrupt `list(container)` if it iterates by one of these."""
_HARMLESS = ("threading", "queue", "concurrent", "ray", "snapshot", "tqdm")
"""A thread that runs only these packages' code changes no state of the user's."""


class ContainerWatch:
    """The items or keys of each container that a root leads to, if the process has other threads.

    It keeps no container, since the codec reads the reference counts of dicts.
    """

    @collector_paused()
    def __init__(self, root: object) -> None:
        self._root = root
        self._items = {id(c): list(c) for c in _containers(root)} if _has_other_threads() else {}

    def changed(self, by_growing: bool) -> list[Any]:
        """What only grows at its end is written whole, unless that breaks the pickler off."""
        found = []
        for container in _containers(self._root) if self._items else ():
            if (before := self._items.get(id(container))) is not None:
                now = list(container)
                is_resized = len(now) != len(before) if by_growing else len(now) < len(before)
                if is_resized or not all(map(is_, before, now)):
                    found.append(container)
        return found


def _containers(root: object) -> Iterator[Any]:
    objects = Holdings(root, _MOST_OBJECTS).all()[:_MOST_OBJECTS]
    kinds = {cls for cls in set(map(type, objects)) if _is_container(cls)}
    return (each for each in objects if type(each) in kinds)


def _is_container(cls: type) -> bool:
    return issubclass(cls, list | dict | set | deque) and cls.__iter__ in _ITERATORS


def _has_other_threads() -> bool:
    tops = sys._current_frames()
    del tops[threading.get_ident()]
    return not all(
        _is_harmless(frame) for top in tops.values() for frame, _ in traceback.walk_stack(top)
    )


def _is_harmless(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _HARMLESS or frame.f_code.co_filename.endswith("workers/default_worker.py")
