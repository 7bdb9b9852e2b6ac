"""Follows a path that may have `[*]` in it, and reads what it leads to as plain data."""

import difflib
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from snapshot.core import paths
from snapshot.errors import ROOT
from snapshot.inspection.columns import Column
from snapshot.inspection.lookup import LazyPath, explain, items_of, member, walk
from snapshot.inspection.members import describe, plain_attribute
from snapshot.inspection.model import Description, Layout
from snapshot.inspection.plain_data import BY_POSITION, PlainReader
from snapshot.inspection.streams import Value

_SEARCHED = 5_000
"""How many objects, and how many members of each, are searched for a near path."""
_SUGGESTED = 3
_COMPARED_LENGTH = 200
_OF_A_SERIES = (".name", ".attrs")
"""After a column, any other step names a row, apart from `.index` and `.iloc`."""
_NUMBERS = re.compile(r"\[\((-?\d+(?:, -?\d+)+)\)\]")


class Matches(dict[str, Any]):
    """What one `[*]` matched, by the step to each item. A member of a dict is known by its key."""


class Match:
    """One path in one snapshot."""

    def __init__(self, root: Value, path: str, steps: Sequence[str]) -> None:
        self._root, self._path, self._steps = root, path, steps
        self._reader = PlainReader(path)
        self._dead_end: tuple[int, LazyPath, Description | Column] | None = None
        """The furthest step that led nowhere, and where it was tried."""
        self.is_found = False
        """Whether the whole path led to a value, for one item at least."""
        self.value = self._follow(LazyPath(), root, 0)
        """`None` stands for what is not there."""

    @property
    def has_dead_end(self) -> bool:
        """Not so where `[*]` only met an empty collection."""
        return self._dead_end is not None

    def why_not(self) -> str:
        """Where the path ends, and the nearest paths that the snapshot has."""
        assert self._dead_end is not None
        at, trail, holder = self._dead_end
        if isinstance(holder, Column):
            subject, step = str(trail) or ROOT, self._steps[at]
            if holder.index is None:
                return f"{subject} has no row {step}"
            return (
                f"{subject} has no row with the label {step}: {trail.then('.index')} has the "
                f"labels, and {trail.then(BY_POSITION)}[-1] is the last row"
            )
        if isinstance(holder.contents, Layout) and not holder.length:
            return f"{str(trail) or ROOT} is an array of shape {list(holder.contents.shape)}"
        nearest = self._nearest()
        reason = explain(trail, holder, self._steps[at])
        return f"{reason}. Nearest paths: {', '.join(nearest)}" if nearest else reason

    def _follow(
        self, trail: LazyPath, value: Value, start: int, outer: Description | None = None
    ) -> Any:
        """`outer` has `value` as an item. If that is a frame, it has the labels of the rows."""
        for at in range(start, len(self._steps)):
            step, is_cell = self._steps[at], outer is not None and outer.is_by_column
            if step[0] == "." and not is_cell and (inner := plain_attribute(value, step[1:])):
                trail, value, outer = trail.then(step), inner, None
                continue
            holder = describe(value)
            is_attribute = step in _OF_A_SERIES and step in holder.entries
            if not is_attribute and (column := Column.of(holder, outer)):
                return self._within_column(trail, column, at)
            if step == paths.EVERY and (items := items_of(holder)) is not None:
                self._reader.spend(len(items))
                return self._each(trail, items, at, holder)
            if (found := member(holder, step)) is None:
                return self._within_array(trail, holder, at)
            trail, value = trail.then(found[0]), found[1]
            outer = holder if found[0][0] == "[" else None
        self.is_found = True
        if outer and outer.is_by_column and (column := Column.of(describe(value), outer)):
            return self._reader.read_column(trail, column)
        return self._reader.read(trail, value)

    def _each(
        self, trail: LazyPath, items: dict[str, Value], at: int, outer: Description | None = None
    ) -> Matches:
        return Matches(
            {s: self._follow(trail.then(s), item, at + 1, outer) for s, item in items.items()}
        )

    def _within_column(self, trail: LazyPath, column: Column, at: int) -> Any:
        if at == len(self._steps):
            self.is_found = True
            return self._reader.read_column(trail, column)
        step = self._steps[at]
        if step == BY_POSITION and column.index is not None:
            return self._within_column(trail.then(step), Column(column.values), at + 1)
        if step == ".index" and column.index is not None:
            index = Value(column.index.part, column.index.term)
            return self._follow(trail.then(step), index, at + 1)
        if step == paths.EVERY:
            return self._each(trail, self._reader.rows(trail, column), at)
        if (row := self._reader.row(trail, column, step)) is not None:
            return self._follow(trail.then(step), row, at + 1)
        self._note_dead_end(at, trail, column)
        return None

    def _within_array(self, trail: LazyPath, holder: Description, at: int) -> Any:
        layout, steps = holder.contents, self._steps[at:]
        if isinstance(layout, Layout) and (indices := _indices(layout.shape, steps)):
            self.is_found = True
            elements = self._reader.read_array(trail, holder, indices)
            return _as_matches(elements, indices.count(None))
        self._note_dead_end(at, trail, holder)
        return None

    def _note_dead_end(self, at: int, trail: LazyPath, holder: Description | Column) -> None:
        if self._dead_end is None or at > self._dead_end[0]:
            self._dead_end = at, trail, holder

    def _nearest(self) -> list[str]:
        """Those that are spelled much alike, and those that end much alike."""
        endings: dict[str, str] = {}
        for trail, holder in islice(walk(LazyPath(), self._root), _SEARCHED):
            if holder.entries and len(start := str(trail)) < _COMPARED_LENGTH:
                for step in islice(holder.entries, _SEARCHED - len(endings)):
                    if len(step) < _COMPARED_LENGTH:
                        endings[_as_typed(start + step)] = _name(step)
        names = [_name(step) for step in self._steps if step != paths.EVERY]
        ending = difflib.get_close_matches("".join(names[-1:]), set(endings.values()), 1, 0.7)
        alike = difflib.get_close_matches(self._path[:_COMPARED_LENGTH], endings, _SUGGESTED, 0.75)
        ending_alike = [path for path, name in endings.items() if name in ending]
        both = [path for path in alike if path in ending_alike]
        return list(dict.fromkeys([*both, *ending_alike, *alike]))[:_SUGGESTED]


def _indices(shape: Sequence[int], steps: Sequence[str]) -> list[int | None]:
    """`None` for each `[*]`. Empty unless every step picks along one of the array's axes."""
    steps = [each for step in steps for each in _by_axis(step)]
    if len(steps) > len(shape):
        return []
    indices: list[int | None] = []
    for step, length in zip(steps, shape, strict=False):
        index = paths.index_of(step)
        if step != paths.EVERY and (index is None or not -length <= index < length):
            return []
        indices.append(None if index is None else index % length)
    return indices


def _by_axis(step: str) -> list[str]:
    """`[0, 1]` is `[0][1]`."""
    numbers = _NUMBERS.fullmatch(step)
    return [f"[{number}]" for number in numbers[1].split(", ")] if numbers else [step]


def _as_matches(elements: Any, depth: int) -> Any:
    if not depth:
        return elements
    return Matches({f"[{n}]": _as_matches(each, depth - 1) for n, each in enumerate(elements)})


def _name(step: str) -> str:
    return step[:_COMPARED_LENGTH].strip(".[]'")


def _as_typed(path: str) -> str:
    """With `[*]` for each index, and a variable's bare name at the start."""
    try:
        steps = paths.parse(path.removeprefix("."))
    except ValueError:
        return path
    steps = [step if paths.index_of(step) is None else paths.EVERY for step in steps]
    if steps[0].startswith("['") and paths.is_attribute(steps[0][2:-2]):
        steps[0] = paths.attribute(steps[0][2:-2])
    return paths.format(steps) or ROOT
