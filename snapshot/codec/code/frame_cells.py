"""Closures over the variables of a `range` loop's function share them again after a resume."""

import gc
import inspect
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from functools import cached_property
from types import CellType, CodeType, FunctionType


class FrameCells:
    """The variables of one running function that closures use. `find` gives their cells by name."""

    def __init__(self, code: CodeType, find: Callable[[set[str]], dict[str, CellType]]) -> None:
        own = {*code.co_cellvars, *code.co_freevars} - {"__class__"}
        self._names = own if code.co_flags & inspect.CO_OPTIMIZED else set()
        self._find = find
        self._replaced: list[tuple[CellType, CellType]] = []

    @cached_property
    def _live(self) -> dict[str, CellType]:
        return self._find(self._names)

    def among(self, names: Iterable[str]) -> dict[str, CellType]:
        """The frame's cells of those names. Finding the first takes a pass over all objects."""
        return {n: self._live[n] for n in names if n in self._names and n in self._live}

    def shared_with(self, function: FunctionType) -> tuple[str, ...]:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        return tuple(name for name, cell in self.among(cells).items() if cell is cells[name])

    def closure_for(
        self, code: CodeType, saved: tuple[CellType, ...], shared: Collection[str]
    ) -> tuple[CellType, ...]:
        cells = dict(zip(code.co_freevars, saved, strict=True))
        own = self.among(shared)
        self._replaced += [(cells[name], cell) for name, cell in own.items()]
        return tuple((cells | own).values())

    def end_resume(self) -> None:
        """A variable that is not restored, such as a function that the loop defines, is needed."""
        for saved, live in self._replaced:
            if _is_empty(live) and not _is_empty(saved):
                live.cell_contents = saved.cell_contents
        self._replaced.clear()


current: ContextVar[FrameCells | None] = ContextVar("frame_cells", default=None)
"""Set while `range` saves or resumes."""


def _is_empty(cell: CellType) -> bool:
    return not gc.get_referents(cell)
