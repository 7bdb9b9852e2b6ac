"""`copied-state`: a class's own pickling saves a copy of a value that others hold too."""

import sys
from collections import Counter, deque
from collections.abc import Callable, Container

import numpy as np

from registry.rng import is_rng
from snapshot.codec.code.names import type_name
from snapshot.core import paths
from snapshot.core.holdings import CODE
from snapshot.core.notices import COPIED_STATE
from snapshot.errors import Notice

_MOST_ALIKE = 32


class CopiedState:
    """The attributes in one stream whose holders saved another object of the same type."""

    def __init__(self) -> None:
        self._copied: list[tuple[object, str, object]] = []
        self._found: Counter[tuple[type, str]] = Counter()

    def compare(self, holder: object, name: str, live: object, saved: object) -> None:
        key = type(holder), name
        if type(saved) is type(live) and self._found[key] < _MOST_ALIKE and _can_change(live):
            self._found[key] += 1
            self._copied.append((holder, name, live))

    def notices(self, written: Callable[[], Container[int]]) -> list[tuple[object, Notice]]:
        """With their holders, for those that the stream has by another way too."""
        return [
            (holder, _notice(holder, name, live))
            for holder, name, live in self._copied
            if id(live) in written()
        ]


def _can_change(value: object) -> bool:
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    if issubclass(type(value), (list, dict, set, deque, np.ndarray, tensor)) or is_rng(value):
        return True
    return type(value).__dictoffset__ != 0 and not issubclass(type(value), CODE)


def _notice(holder: object, name: str, live: object) -> Notice:
    reason = (
        f"is shared, but {type(holder).__name__} saves a copy of its {name!r}, so the two come "
        "apart at a load: if it ever changes, give the class an adapter that saves vars(obj)"
    )
    return Notice(paths.format([paths.member(name)]), type_name(type(live)), reason, COPIED_STATE)
