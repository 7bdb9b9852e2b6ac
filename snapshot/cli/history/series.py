"""Spreads the lists and dicts of a history over columns of single values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from snapshot.core import paths
from snapshot.errors import ROOT
from snapshot.inspection.matching import Matches
from snapshot.pipeline.history import STEP, Column, History, free_name


@dataclass(frozen=True)
class Group:
    """The series that come from one path, or from one key of the metadata."""

    column: Column
    series: dict[str, list[Any]]
    """By a name such as `population[3].score`: a value or `None` for each snapshot."""

    @property
    def title(self) -> str:
        return str(self.column.name) or ROOT


def groups_of(history: History) -> list[Group]:
    """No two series have one name. A value that two paths lead to goes with each."""
    groups = [Group(column, _spread(column)) for column in history.columns]
    of_paths = [group for group in groups if group.column.path is not None]
    taken = {STEP, *(name for group in of_paths for name in group.series)}
    of_metadata = []
    for group in groups:
        if group.column.is_alias:
            of_metadata.append(group)
        elif group.column.path is None:
            renamed = {}
            for name, cells in group.series.items():
                taken.add(free := free_name(name, taken))
                renamed[free] = cells
            of_metadata.append(Group(group.column, renamed))
    return of_metadata + of_paths


def _spread(column: Column) -> dict[str, list[Any]]:
    pieces = _around_wildcards(column)
    series: dict[str, list[Any]] = {}
    for row, cell in enumerate(column.cells):
        for name, value in _leaves(pieces[0], pieces[1:], cell):
            name = name if column.path is None else name.removeprefix(".") or ROOT
            if name not in series:
                series[name] = [None] * len(column.cells)
            series[name][row] = value
    return series or {str(column.name) or ROOT: [None] * len(column.cells)}


def _around_wildcards(column: Column) -> list[str]:
    steps = [] if column.path is None else paths.parse(column.path, wildcards=True)
    if paths.EVERY not in steps:
        return [str(column.name)]
    pieces = [""]
    for step in steps:
        if step == paths.EVERY:
            pieces.append("")
        else:
            pieces[-1] += step
    return pieces


def _leaves(name: str, pieces: Sequence[str], value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Matches):
        for step, item in value.items():
            yield from _leaves(name + step + pieces[0], pieces[1:], item)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(name + paths.item(key), pieces, item)
    elif value is not None:
        yield name, value
