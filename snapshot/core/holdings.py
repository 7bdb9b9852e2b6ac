"""What a live object holds in memory, whether or not a save would write it."""

import functools
import io
import sys
from collections.abc import Callable
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from snapshot._native import Reach

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
CODE = (type, ModuleType, FunctionType, CodeType, FrameType)
"""These lead to all of a program's globals."""
BOUND_METHODS = (MethodType, BuiltinMethodType, MethodWrapperType)
CACHED_FUNCTION: Any = type(functools.cache(len))
FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


class Holdings:
    """The objects that a root leads to, nearest first, up to about `most` of them."""

    def __init__(
        self, root: object, most: int = sys.maxsize, sought: tuple[type, ...] = ()
    ) -> None:
        def referents_of(cls: type) -> bool | Callable[[Any], list[Any]]:
            if issubclass(cls, sought):
                return lambda _: []
            return cls not in SCALARS and not issubclass(cls, CODE)

        self._reach = Reach([root], referents_of, most)
        self.is_complete = len(self._reach) <= most

    def __contains__(self, value: object) -> bool:
        return value in self._reach

    def all(self) -> list[Any]:
        return self._reach.parts()

    def found(self) -> list[Any]:
        """The instances of the `sought` types."""
        return self._reach.special()
