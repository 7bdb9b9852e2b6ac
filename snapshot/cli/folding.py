"""Makes one change of the many inside a random generator, a data frame or a sequence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from snapshot import inspection
from snapshot._native import Term
from snapshot.cli import formatting, scalars, values
from snapshot.cli.comparison import Change, compare
from snapshot.core import amounts, paths

_COLUMNS = 5
_DEEPEST = 100
"""Changes below this many levels keep the order in which they were found."""
_RUN = 4
"""From this many changed items on, a sequence gets one line however long it is."""


def compare_wholes(old: inspection.Value, new: inspection.Value, path: str) -> list[Change]:
    """As `compare`, with one change for a generator, a time or a frame, but the frame at `path`."""
    top: list[inspection.LazyPath] = []

    def is_whole(trail: inspection.LazyPath, value: inspection.Description) -> bool:
        top[:] = top or [trail]
        is_named = trail is top[0] and bool(paths.parse(path))
        is_frame = value.is_by_column and not is_named
        return is_frame or values.is_generator(value) or scalars.is_time(value)

    groups: dict[inspection.LazyPath, list[Change]] = {}
    for change in compare(old, new, path, is_whole):
        groups.setdefault((change.within or change).trail, []).append(change)
    return sorted(map(_as_one, groups.values()), key=lambda change: _depth(change.trail))


def _as_one(changes: list[Change]) -> Change:
    whole = changes[0].within
    if whole is None or (len(changes) == 1 and changes[0].trail is whole.trail):
        return changes[0]
    assert whole.old and whole.new
    if scalars.is_time(whole.old):
        return whole
    if not whole.old.is_by_column:
        return replace(whole, summary="random generator: its state differs")
    summary = _of_frame(whole.trail, whole.old, whole.new, changes)
    return replace(whole, summary=f"{values.short_type(whole.new)}: {summary}")


def _of_frame(
    trail: inspection.LazyPath,
    old: inspection.Description,
    new: inspection.Description,
    changes: Sequence[Change],
) -> str:
    steps = list(dict.fromkeys(_step_below(trail, change.trail) for change in changes))
    words = []
    if (before := _rows(old)) != (after := _rows(new)) and before is not None and after is not None:
        words.append(f"{before:,} -> {amounts.counted(after, 'row')}")
    changed = set(steps)
    columns = [step for step in new.entries | old.entries if step[0] == "[" and step in changed]
    verbs = {
        "added": [step for step in columns if step not in old.entries],
        "removed": [step for step in columns if step not in new.entries],
        "changed": [step for step in columns if step in old.entries and step in new.entries],
    }
    for verb, found in verbs.items():
        if found:
            labels = ", ".join(formatting.shortened(step[1:-1], 24) for step in found[:_COLUMNS])
            more = ", ..." * (len(found) > _COLUMNS)
            words.append(f"{amounts.counted(len(found), 'column')} {verb} ({labels}{more})")
    named = set(columns)
    others = [s[1:] if s.startswith(".") else "values" for s in steps if s not in named]
    if others:
        words.append(f"{', '.join(list(dict.fromkeys(others))[:_COLUMNS])} changed")
    return "; ".join(words)


def _rows(frame: inspection.Description) -> int | None:
    """The length of a series, or of the first column that is a plain array."""
    columns = (inspection.describe(each) for step, each in frame.members() if step[0] == "[")
    for each in chain([frame], columns):
        if isinstance(each.contents, inspection.Layout) and each.contents.shape:
            return each.contents.shape[0]
    return None


def _step_below(top: inspection.LazyPath, trail: inspection.LazyPath) -> str:
    while trail is not top and trail.before is not top:
        assert trail.before is not None
        trail = trail.before
    return "" if trail is top else trail.step


def _depth(trail: inspection.LazyPath) -> int:
    depth = 0
    while trail.before is not None and depth < _DEEPEST:
        trail, depth = trail.before, depth + 1
    return depth


def fold_sequences(changes: Sequence[Change]) -> list[Change]:
    """One change for the items of a list, a tuple or a deque that are numbers or words."""
    groups: dict[inspection.LazyPath, list[Change]] = {}
    for change in changes:
        sequence = _sequence_of(change)
        groups.setdefault(sequence.trail if sequence else inspection.LazyPath(), []).append(change)
    return [each for group in groups.values() for each in _folded(group)]


def _sequence_of(change: Change) -> Change | None:
    holder = change.holder
    if not (holder and holder.old and holder.new and (holder.old.items or holder.new.items)):
        return None
    is_constant = all(each.kind == "constant" for each in (change.old, change.new) if each)
    return holder if is_constant and change.trail.step[1:-1].isdecimal() else None


def _folded(run: list[Change]) -> list[Change]:
    first, last, sequence = run[0], run[-1], run[0].holder
    if len(run) == 1 or not (sequence and sequence.old and sequence.new):
        return run
    before, after = _spelled(sequence.old), _spelled(sequence.new)
    if before and after and len(before + after) <= formatting.PREVIEW:
        return [replace(sequence, summary=f"{before} -> {after}")]
    if len(run) < _RUN:
        return run
    counts = ", ".join(f"{n:,} {verb}" for verb, n in Counter(c.verb for c in run).items())
    ends = " -> ".join(values.summary(side) for side in (last.old, last.new) if side)
    summary = f"items {first.trail.step} to {last.trail.step}: {counts}; the last {ends}"
    return [replace(sequence, summary=summary)]


def _spelled(sequence: inspection.Description) -> str:
    """A short tuple or list of constants as Python spells it. Nothing for any other."""
    items = sequence.items[: formatting.PREVIEW]
    if sequence.kind != "container" or any(type(item) is Term for item in items):
        return ""
    text = ", ".join(map(formatting.literal, items))
    return f"({text}{',' * (len(items) == 1)})" if sequence.type_name == "tuple" else f"[{text}]"


def in_tree_order(changes: Sequence[Change]) -> list[Change]:
    """The changes inside one value follow each other, and items go by their numbers."""
    first_seen: dict[inspection.LazyPath, int] = {}

    def place(change: Change) -> list[tuple[bool, int]]:
        ranks, trail = [], change.trail
        while trail.before is not None:
            index, seen = paths.index_of(trail.step), first_seen.setdefault(trail, len(first_seen))
            ranks.append((index is None, seen if index is None else index))
            trail = trail.before
        return ranks[::-1][:_DEEPEST]

    return sorted(changes, key=place)
