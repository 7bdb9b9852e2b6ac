"""The values at some paths in each snapshot of a store, for `Store` and for the command line."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Self

from snapshot import inspection
from snapshot.core import paths
from snapshot.errors import ROOT, CorruptError, SnapshotWarning
from snapshot.inspection.matching import Match, Matches
from snapshot.pipeline.parsing import parse
from snapshot.storage import Repository
from snapshot.storage.backends.base import each
from snapshot.storage.backends.by_scheme import backend_at

STEP = "step"
_METADATA = "metadata."
_LISTED = 12


@dataclass(frozen=True)
class Column:
    """One path, or one key of the metadata."""

    name: Any
    cells: list[Any]
    """One for each snapshot."""
    path: str | None = None
    """`None` for metadata."""
    is_asked_for: bool = False
    is_alias: bool = False
    """Whether it repeats metadata, or a part of that, under a name that was asked for."""


@dataclass(frozen=True)
class History:
    """A table with a row for each snapshot that a listing shows."""

    steps: list[int]
    columns: list[Column]
    has_damage: bool

    @classmethod
    def read(cls, place: str, repository: Repository, wanted: Sequence[str]) -> Self:
        parsed, unreadable = _parse(wanted)
        found = each(backend_at(place), partial(_read, repository, parsed), repository.history())
        readings = [reading for reading in found if reading is not None]
        damage = [line for reading in readings for line in reading.damage]
        if damage:
            more = [f"and {len(damage) - _LISTED:,} more"] * (len(damage) > _LISTED)
            warnings.warn("\n".join(damage[:_LISTED] + more), SnapshotWarning, stacklevel=3)
        readings = [reading for reading in readings if reading.step is not None]
        keys = list({key: None for reading in readings for key in reading.metadata})
        aliases = {
            name: cells
            for name in wanted
            if name not in keys and not any(name in reading.found for reading in readings)
            if name != STEP and (cells := _in_metadata(readings, keys, name))
        }
        for path, error in unreadable.items():
            if readings and path not in keys and path not in aliases:
                raise error
        present = [
            path
            for path in parsed
            if path not in aliases and _is_present(repository, readings, keys, path)
        ]
        names = {path: "['step']" if path == STEP else path for path in present}
        of_paths = {
            name: Column(name, [r.values.get(path) for r in readings], path, is_asked_for=True)
            for path, name in names.items()
        }
        of_metadata = [
            Column(
                name := free_name(key, {STEP, *of_paths}, keys),
                [reading.metadata.get(key) for reading in readings],
                is_asked_for=name in wanted or (key in wanted and key not in present),
            )
            for key in keys
        ]
        taken = [column.name for column in of_metadata]
        of_metadata += [
            Column(name, cells, is_asked_for=True, is_alias=True)
            for name, cells in aliases.items()
            if name not in taken
        ]
        steps = [reading.step or 0 for reading in readings]
        return cls(steps, [*of_metadata, *of_paths.values()], bool(damage))

    def rows(self) -> list[dict[Any, Any]]:
        return [
            {STEP: step} | {column.name: _listed(column.cells[row]) for column in self.columns}
            for row, step in enumerate(self.steps)
        ]


def free_name(key: Any, taken: Collection[Any], others: Collection[Any] = ()) -> Any:
    """A metadata key gives way to `step` and to a path, and then to the `others`."""
    name = key
    while name in taken or (name != key and name in others):
        name = f"{_METADATA}{name}"
    return name


@dataclass
class _Reading:
    """What one snapshot gave. Nothing of the snapshot is kept, since a store may have thousands."""

    id: int
    step: int | None = None
    """`None` if its manifest is damaged."""
    metadata: Mapping[Any, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    found: set[str] = field(default_factory=set)
    missed: set[str] = field(default_factory=set)
    damage: list[str] = field(default_factory=list)


def _parse(wanted: Sequence[str]) -> tuple[dict[str, list[str]], dict[str, ValueError]]:
    """A metadata key such as `eval/reward` is no path, so the errors wait for the keys."""
    parsed, unreadable = {}, {}
    for path in wanted:
        try:
            parsed[path] = paths.parse(path, wildcards=True)
        except ValueError as error:
            unreadable[path] = error
    return parsed, unreadable


def _read(repository: Repository, parsed: Mapping[str, list[str]], id: int) -> _Reading | None:
    """`None` if it has been pruned since the listing."""
    try:
        stored = repository.open_id(id)
    except FileNotFoundError:
        return None
    except CorruptError as error:
        return _Reading(id, damage=[f"{error}; it is left out"])
    reading, root = _Reading(id, stored.step, stored.metadata), None
    for path, steps in parsed.items():
        try:
            root = root or parse(stored).root()
            match = Match(root, path, steps)
        except FileNotFoundError:
            return None
        except CorruptError as error:
            reading.damage.append(f"{error}; {path or ROOT} is left empty at step {stored.step}")
            continue
        except ValueError as error:
            raise ValueError(f"at step {stored.step}, {error}") from None
        reading.values[path] = match.value
        if match.is_found:
            reading.found.add(path)
        elif match.has_dead_end:
            reading.missed.add(path)
    return reading


def _in_metadata(readings: Sequence[_Reading], keys: Sequence[Any], name: str) -> list[Any]:
    """The cells of a column such as `metadata.step` or `losses['actor']`. Empty for no such."""
    for key in keys:
        rest = name.removeprefix(str(key))
        if name.startswith(str(key)) and rest[:1] in ("", "[", "."):
            with suppress(ValueError):
                steps = paths.parse(rest.removeprefix("."))
                cells = [reduce(_item, steps, reading.metadata.get(key)) for reading in readings]
                if not steps or any(cell is not None for cell in cells):
                    return cells
    is_prefixed = name.startswith(_METADATA)
    return _in_metadata(readings, keys, name.removeprefix(_METADATA)) if is_prefixed else []


def _item(holder: Any, step: str) -> Any:
    if isinstance(holder, Mapping):
        found = (v for k, v in holder.items() if step in (paths.item(k), paths.attribute(k)))
        return next(found, None)
    index = paths.index_of(step)
    if isinstance(holder, list | tuple) and index is not None:
        return holder[index] if -len(holder) <= index < len(holder) else None
    return None


def _is_present(
    repository: Repository, readings: Sequence[_Reading], keys: Sequence[Any], path: str
) -> bool:
    """False if it only names a column that is there anyway. Raises if it names nothing."""
    if any(path in reading.found for reading in readings):
        return True
    if path == STEP or path in keys:
        return False
    missed = [reading for reading in readings if path in reading.missed]
    if not missed:
        return True
    message = f"no snapshot has {path}"
    with suppress(FileNotFoundError, CorruptError):  # The search for near paths reads more.
        root = parse(repository.open_id(missed[-1].id)).root()
        match = Match(root, path, paths.parse(path, wildcards=True))
        message += f". At step {missed[-1].step}, {match.why_not()}"
    if keys:
        message += f". The metadata has {', '.join(map(str, keys[:_LISTED]))}"
    raise inspection.PathError(message)


def _listed(cell: Any) -> Any:
    return list(map(_listed, cell.values())) if type(cell) is Matches else cell
