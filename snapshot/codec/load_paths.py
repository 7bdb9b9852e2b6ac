"""The paths of the values that a decode has made, and of the one that it failed on."""

import inspect
import pickle
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from snapshot.core import paths
from snapshot.core.error_text import describe
from snapshot.core.holdings import SCALARS
from snapshot.errors import ROOT, RestoreError
from snapshot.inspection.locating import PathFinder
from snapshot.stream_format.header import Header

_FILLERS = ("__setstate__", "__setitem__", "__setattr__", "__hash__", "append", "extend", "add")
"""What an unpickler calls on a value that exists already."""
_INNER_STEPS = re.compile(r"(\[<part \d+>\]|(^|\.)__(args|state)__)+$")


class LoadPaths:
    """Finds a value's path by its number in the unpickler's memo, when one is asked for."""

    def __init__(
        self,
        unpickler: pickle.Unpickler,
        stream: Callable[[], bytes],
        blobs: int,
        header: Header,
        base: str,
    ) -> None:
        self._unpickler, self._stream, self._blobs = unpickler, stream, blobs
        self._header, self._base = header, base

    def made(self) -> dict[int, Any]:
        memo: Any = self._unpickler.memo
        return memo.copy()

    def locator(self) -> Callable[[list[int]], list[str]]:
        """From numbers to paths. It keeps no value alive."""
        blobs = [self._stream(), *[b""] * (self._blobs - 1)]
        finder, base = PathFinder(blobs, self._header.to_plain()), self._base
        return lambda numbers: [paths.join(base, path) for path in finder.of_memoized(numbers)]

    def explained(self, error: Exception) -> RestoreError:
        """For what the unpickler raised, as the function that called it has caught it."""
        path = self._base
        with suppress(Exception):
            path = _INNER_STEPS.sub("", self.locator()([self._failed(error)])[0])
        if isinstance(error, RestoreError):
            return RestoreError(f"{path} cannot be rebuilt: {error}" if path else str(error))
        return RestoreError(f"{path or ROOT} cannot be rebuilt: {describe(error)}")

    def _failed(self, error: Exception) -> int:
        made = self.made()
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
        own_load = getattr(type(self._unpickler).load, "__code__", None)
        frames = [frame for frame in frames if frame.f_code is not own_load]
        if not frames:  # Compiled code failed, on the arguments or the state that came last.
            return max(number for number, obj in made.items() if type(obj) not in SCALARS)
        if (filled := _filled_in(frames[0])) is None:
            return len(made)  # The value that was being made would have had the next number.
        return next(number for number, obj in made.items() if obj is filled)


def _filled_in(frame: FrameType) -> object:
    """The value that the call of this frame was to fill, if that was its job."""
    code, found = frame.f_code, inspect.getargvalues(frame)
    arguments = [found.locals.get(name) for name in found.args[: code.co_argcount]]
    arguments += found.locals.get(found.varargs or "", ())
    if code.co_name.startswith("fill_") and frame.f_globals["__name__"].startswith("snapshot."):
        return arguments[1]
    for obj in arguments[:2]:
        for name in _FILLERS:
            method = inspect.getattr_static(type(obj), name, None)
            function = method if inspect.isfunction(method) else type(method).__call__
            if getattr(function, "__code__", None) is code:
                return obj
    return None
