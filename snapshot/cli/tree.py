"""Chooses how much of a snapshot's tree is shown."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from snapshot import inspection
from snapshot._native import Term
from snapshot.cli import scalars, values
from snapshot.core.catalog import Kind
from snapshot.inspection.lookup import is_private

MAX_DEPTH = 100
_SETTINGS = 6
"""An object with at least this many members, all of them constants, is taken for settings."""

Member = tuple[str, inspection.Value]


@dataclass(eq=False)
class Row:
    """One value of the tree that `inspect` shows."""

    trail: inspection.LazyPath
    value: inspection.Description
    holders: tuple[inspection.Description, ...]
    members: list["Row"] = field(default_factory=list)
    omitted: int = 0
    """How many more members there are."""
    same_as: inspection.LazyPath | None = None
    """Where the same object is shown."""


@dataclass(frozen=True)
class Extent:
    """How much of the tree the user asked for."""

    depth: int | None
    limit: int | None
    internals: bool
    rows: int = 150
    """Without a depth, levels are opened, the highest first, until there are this many rows."""
    is_brief: bool = False
    """Whether to leave closed what would crowd out the rest: see `_Repeats` and `_is_detail`."""


def build_tree(trail: inspection.LazyPath, start: inspection.Value, extent: Extent) -> Row:
    top = Row(trail, inspection.describe(start), ())
    shown, pending, rows = {top.value: trail}, deque([top]), 1
    repeats = _Repeats()
    while pending:
        row = pending.popleft()
        count, members = _members(row.value, extent.internals)
        depth = MAX_DEPTH if extent.depth is None and rows < extent.rows else extent.depth or 0
        is_closed = extent.is_brief and bool(row.holders) and (_is_detail(row) or repeats.has(row))
        if len(row.holders) < depth and not is_closed:
            holders = (*row.holders, row.value)
            for step, value in islice(members, extent.limit):
                member = Row(row.trail.then(step), inspection.describe(value), holders)
                row.members.append(member)
                if member.value in shown and _has_identity(member.value):
                    member.same_as = shown[member.value]
                else:
                    shown[member.value] = member.trail
                    pending.append(member)
        row.omitted = count - len(row.members)
        rows += 0 if is_folded(row) else len(row.members)
    return top


class _Repeats:
    """Knows the members of a population after the first: they would show the same tree again."""

    def __init__(self) -> None:
        self._seen: set[tuple[object, ...]] = set()

    def has(self, row: Row) -> bool:
        value = row.value
        if value.kind in ("container", "constant", "array") or not value.entries:
            return False
        is_actor = value.kind == Kind.ACTOR
        if not is_actor and row.holders[-1].kind != "container":
            return False
        key = (None if is_actor else row.holders[-1], value.type_name, *value.entries)
        is_repeat = key in self._seen
        self._seen.add(key)
        return is_repeat


def _is_detail(row: Row) -> bool:
    value = row.value
    is_call = row.trail.step in (".__args__", ".__kwargs__") and row.holders[-1].kind == "product"
    is_array = value.kind == "array" or (value.contents is not None and value.is_by_column)
    if is_call or is_array or row.holders[-1].is_by_column:
        return True
    return values.is_optimizer(value) or values.is_generator(value) or bool(settings(value))


def settings(value: inspection.Description) -> dict[str, object]:
    """Its members by name, if there are many and each is a constant."""
    if value.items or value.node is not None or len(value.entries) < _SETTINGS:
        return {}
    found = {}
    for step, member in value.members():
        if type(member.term) is Term:
            return {}
        found[step.removeprefix(".").removeprefix("['").removesuffix("']")] = member.term
    return found


def row_count(row: Row) -> int:
    return 1 + (0 if is_folded(row) else sum(map(row_count, row.members)))


def is_folded(row: Row) -> bool:
    """Whether it is a sequence of numbers or words, of which its own line shows enough."""
    if not (row.holders and row.members and row.members[-1].trail.step[1:-1].isdecimal()):
        return False
    members = [member.value for member in row.members]
    flat = all(
        isinstance(each.contents, inspection.Constant) and not each.length for each in members
    )
    return flat and len(row.value.items) == len(members) + row.omitted


def _has_identity(value: inspection.Description) -> bool:
    """Python shares equal tuples as it sees fit, so that says nothing."""
    holds = bool(value.length) and value.type_name != "tuple"
    return holds or value.node is not None or value.kind == "array"


def _members(value: inspection.Description, internals: bool) -> tuple[int, Iterator[Member]]:
    hidden = set() if internals or value.kind == "container" else _machinery(value)
    count = value.length - len(hidden) + (inspection.program_of(value) is not None)
    return count, (each for each in value.members_and_program() if each[0] not in hidden)


def _machinery(value: inspection.Description) -> set[str]:
    """The members that are seldom what anybody looks for."""
    steps = value.entries.keys()
    if value.kind == "code":
        return steps - {".__closure__"}
    hidden = steps & {".__class__"}
    if value.kind == "array":
        hidden |= steps & {".requires_grad", ".grad" if value.entries.get(".grad") is None else ""}
    elif scalars.is_time(value):
        hidden |= steps & {".__args__"}
    elif value.is_module or value.type_name.startswith("torch."):
        hidden |= {step for step in steps if is_private(step) or step == ".training"}
    elif (
        value.type_name.startswith(("collections.", "numpy.random."))
        and len(steps) + len(value.items) > 1
    ):
        hidden |= steps & {".__args__"}
    return hidden
