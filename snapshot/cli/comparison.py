"""Walks two snapshots side by side."""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from snapshot import inspection
from snapshot.cli.set_members import SetPairing
from snapshot.errors import SnapshotError

if TYPE_CHECKING:
    from snapshot.cli.distance import Distance

_PIECE_BYTES = 8 << 20
# Two cycles of different lengths pair each object of one with each of the other.
_STEPS = 1_000_000
_STEPS_PER_MEMBER = 32


@dataclass(frozen=True)
class Change:
    """One difference between two snapshots."""

    trail: inspection.LazyPath
    old: inspection.Description | None
    new: inspection.Description | None
    distance: "Distance | None" = None
    """For arrays of one shape and dtype."""
    holder: "Change | None" = field(default=None, repr=False, compare=False)
    """The two values of which these are members."""
    within: "Change | None" = field(default=None, repr=False, compare=False)
    """The outermost value around it that is reported as a whole."""
    summary: str = ""
    """If it stands for several changes inside the value, what they come to."""

    @property
    def verb(self) -> str:
        return "added" if self.old is None else "removed" if self.new is None else "changed"


_Pair: TypeAlias = tuple[
    inspection.LazyPath, inspection.Value | None, inspection.Value | None, Change | None
]


def compare(
    old_root: inspection.Value,
    new_root: inspection.Value,
    path: str,
    is_whole: Callable[[inspection.LazyPath, inspection.Description], bool] | None = None,
) -> Iterator[Change]:
    """The highest changes first. A pair of objects is compared once, at its shortest path.

    A change inside a value that `is_whole` picks has that value as its `within`.
    """
    pending: deque[_Pair] = deque([(*_start(old_root, new_root, path), None)])
    compared: set[tuple[inspection.Description, inspection.Description]] = set()
    known: set[inspection.Description] = set()
    sets = SetPairing()
    steps_left = _STEPS
    while pending:
        trail, old_value, new_value, holder = pending.popleft()
        within = holder and holder.within
        old, new = (
            old_value and inspection.describe(old_value),
            new_value and inspection.describe(new_value),
        )
        if not old or not new or (old.kind, old.type_name) != (new.kind, new.type_name):
            yield Change(trail, old, new, None, holder, within)
            continue
        if (old, new) in compared:
            continue
        compared.add((old, new))
        steps_left += _STEPS_PER_MEMBER * sum(side.length for side in {old, new} - known)
        steps_left -= old.length + new.length
        known |= {old, new}
        if steps_left < 0:
            raise SnapshotError("these snapshots share objects too differently to be compared")
        if within is None and is_whole and is_whole(trail, old) and is_whole(trail, new):
            within = Change(trail, old, new)
        for change in _contents(trail, old, new):
            yield replace(change, holder=holder, within=within)
        pair = Change(trail, old, new, within=within)
        news = sets.members(old, new)
        for step, member in old.members_and_program():
            other = news.pop(step, None)
            if other is None or not _is_same_constant(member.term, other.term):
                pending.append((trail.then(step), member, other, pair))
        pending += ((trail.then(step), None, member, pair) for step, member in news.items())


def _start(
    old: inspection.Value, new: inspection.Value, path: str
) -> tuple[inspection.LazyPath, inspection.Value | None, inspection.Value | None]:
    try:
        trail, before = inspection.find(old, path)
    except inspection.PathError:
        trail, after = inspection.find(new, path)
        return trail, None, after
    try:
        return trail, before, inspection.find(new, path)[1]
    except inspection.PathError:
        return trail, before, None


def _contents(
    trail: inspection.LazyPath, old: inspection.Description, new: inspection.Description
) -> Iterator[Change]:
    before, after = old.contents, new.contents
    if isinstance(before, inspection.Layout) and isinstance(after, inspection.Layout):
        same = (before.dtype, before.shape) == (after.dtype, after.shape)
        if same:
            from snapshot.cli.distance import measure

            if distance := measure(before, after):
                yield Change(trail, old, new, distance)
                return
        same &= before.device == after.device
    elif isinstance(before, inspection.Large) and isinstance(after, inspection.Large):
        same = before.nbytes == after.nbytes and all(
            before.read(at, _PIECE_BYTES) == after.read(at, _PIECE_BYTES)
            for at in range(0, before.nbytes, _PIECE_BYTES)
        )
    elif isinstance(before, inspection.Constant) and isinstance(after, inspection.Constant):
        same = _is_same_constant(before.value, after.value)
    elif old.type_name == "collections.OrderedDict" and old.entries.keys() == new.entries.keys():
        same = list(old.entries) == list(new.entries)
    else:
        same = before is after is None
    if not same:
        yield Change(trail, old, new)


def _is_same_constant(old: Any, new: Any) -> bool:
    """Bit for bit: NaN equals itself, and 0.0 is not -0.0."""
    if type(old) is type(new) is float:
        return struct.pack("d", old) == struct.pack("d", new)
    return type(old) is type(new) and old == new
