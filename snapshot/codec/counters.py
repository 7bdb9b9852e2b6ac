"""Keeps a save from moving an `itertools.count`.

A count does not show its position, so some classes' `__getstate__` calls `next` on theirs. Each
save would then skip a number, and the run would depend on when it was saved.
"""

import itertools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_NOTHING = nullcontext()


def counters_held(obj: object) -> AbstractContextManager[None]:
    """Around a call of the pickling that `obj` has of its own."""
    try:
        attributes = object.__getattribute__(obj, "__dict__")
    except AttributeError:
        return _NOTHING
    has_one = type(attributes) is dict and itertools.count in map(type, attributes.values())
    return _Positions(attributes) if has_one else _NOTHING


class _Positions:
    """A count cannot be turned back, so one that has moved is replaced."""

    def __init__(self, attributes: dict[str, Any]) -> None:
        self._attributes = attributes
        self._before = {
            name: (value, repr(value))
            for name, value in attributes.items()
            if type(value) is itertools.count
        }

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        for name, (count, spelled) in self._before.items():
            numbers = spelled.removeprefix("count(").removesuffix(")").split(", ")
            has_moved = self._attributes.get(name) is count and repr(count) != spelled
            if has_moved and all(each.lstrip("-").isdecimal() for each in numbers):
                self._attributes[name] = itertools.count(*map(int, numbers))
