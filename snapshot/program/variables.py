"""The variables of the frame that loops over `store.range`."""

import ctypes
import gc
import inspect
import os
import sys
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import chain, starmap
from operator import attrgetter
from types import CellType, FrameType
from typing import Any

from snapshot.codec.interpreter import without_a_thread_switch
from snapshot.core.holdings import SCALARS
from snapshot.core.program_names import ProgramName, is_reserved
from snapshot.program import assignments, exclusions
from snapshot.program.baseline import is_the_shells
from snapshot.program.fingerprint import is_code, is_tool


def read_frame(frame: FrameType) -> dict[str, Any]:
    """A copy of a frame's variables. The frame is left with no reference that it did not have."""
    live, code = frame.f_locals, frame.f_code
    values = dict(live)
    # Up to Python 3.12 a function's frame keeps that dict. Its other holders are `live` and the
    # argument below, unless the program has called `locals()`.
    is_kept = sys.version_info < (3, 13) and code.co_flags & inspect.CO_OPTIMIZED
    if is_kept and sys.getrefcount(live) <= 3:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            live.pop(name, None)
    return values


def write_frame(frame: FrameType, values: Mapping[str, Any]) -> None:
    """Assign variables of a running frame, those that closures share too."""
    without_a_thread_switch(_assigning(frame, values))


def cells_of(frame: FrameType, names: Collection[str]) -> dict[str, CellType]:
    """A frame shows only what its cells hold. So each gets a marker, and the markers are sought."""
    markers, values = {name: object() for name in names}, dict[str, Any]()
    cells, held = list[CellType](), list[object]()
    holders = chain.from_iterable(starmap(gc.get_referrers, [markers.values()]))
    without_a_thread_switch(
        [
            partial(getattr, frame, "f_locals"),
            partial(values.update, frame.f_locals),
            *_assigning(frame, markers),
            partial(cells.extend, filter(CellType.__instancecheck__, holders)),
            partial(held.extend, map(attrgetter("cell_contents"), cells)),
            *_assigning(frame, values),
        ]
    )
    by_marker = dict(zip(map(id, held), cells, strict=True))
    found = {name: by_marker[id(each)] for name, each in markers.items() if id(each) in by_marker}
    for name in found.keys() - values.keys():
        del found[name].cell_contents
    return found


def _assigning(frame: FrameType, values: Mapping[str, Any]) -> list[Callable[[], object]]:
    update = partial(frame.f_locals.update, values)
    if sys.version_info >= (3, 13):
        return [update]
    # Before that, a function's `f_locals` is a copy, which each reading of it refreshes.
    store = partial(ctypes.pythonapi.PyFrame_LocalsToFast, ctypes.py_object(frame), ctypes.c_int(0))
    return [partial(getattr, frame, "f_locals"), update, store]


class Variables:
    """Tells a frame's state from its code, its imports and what the user excluded."""

    def __init__(self, frame: FrameType, exclude: Collection[str], loop_id: int) -> None:
        self.frame = frame
        self.exclude, self._loop = set(exclude), loop_id
        self._module = frame.f_globals.get("__name__", "")
        self._imports = assignments.imports(frame.f_code) - {self._module}

    def read(self) -> dict[str, Any]:
        variables = read_frame(self.frame).items()
        return {name: value for name, value in variables if self._is_state(name, value)}

    def code(self) -> dict[str, Any]:
        variables = read_frame(self.frame).items()
        return {name: value for name, value in variables if is_code(value) and self._is_own(name)}

    def write(self, values: Mapping[str, Any], rebound: Mapping[str, Any]) -> None:
        """A name that is left alone today stays so, unless the loop had `rebound` it."""
        today, code = read_frame(self.frame), self.frame.f_code
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
        wanted = {name: values[name] for name in values if self._is_state(name, today.get(name))}
        wanted |= {name: rebound[name] for name in rebound if self._is_own(name)}
        write_frame(self.frame, {n: wanted[n] for n in wanted if n in own or not is_function})

    def _is_own(self, name: str) -> bool:
        if not name.isidentifier() or name in self.exclude:
            return False
        if is_reserved(name) or is_the_shells(name):
            return False
        return self.frame.f_code.co_name != "<module>" or not exclusions.is_excluded(
            ProgramName(self._module, name), exclusions.patterns.keys() - {"*"}
        )

    def _is_state(self, name: str, value: Any) -> bool:
        if not self._is_own(name):
            return False
        if type(value) in SCALARS:
            return True
        if is_code(value) or is_tool(value) or value is os.environ or id(value) == self._loop:
            return False
        imported = (getattr(sys.modules.get(each), "__dict__", {}) for each in self._imports)
        return not any(each.get(name) is value for each in imported)
