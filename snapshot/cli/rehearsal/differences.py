"""What differs between the snapshots of two runs, the global generators included."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from snapshot import inspection
from snapshot.cli.comparison import Change, compare
from snapshot.core import paths
from snapshot.core.catalog import Kind
from snapshot.core.program_names import PROGRAM_STEP
from snapshot.pipeline.parsing import parse
from snapshot.storage import StoredSnapshot

GENERATORS_STEP = "[<generators>]"
_COMPILERS_NOTE = "._dynamo_static_input_type"
"""`torch.compile` leaves it on a tensor, and it depends on the order of the compilations."""


@dataclass(frozen=True, eq=False)
class RunDifference:
    """One place at which two runs' snapshots differ."""

    store: str
    change: Change
    root: inspection.Value
    """Of the first run's snapshot."""
    is_generator: bool = False
    is_setting: bool = False
    """Whether it is a scalar that a `range` loop never changed, and so not state."""

    @cached_property
    def steps(self) -> tuple[str, ...]:
        return _steps(self.change.trail)

    @property
    def key(self) -> tuple[str, ...]:
        return (self.store, *self.steps)


def between(
    one: Mapping[str, StoredSnapshot], other: Mapping[str, StoredSnapshot]
) -> list[RunDifference]:
    found: list[RunDifference] = []
    for store in sorted(one.keys() | other.keys()):
        old, new = (_parse(side.get(store)) for side in (one, other))
        if old and new:
            found += _of_snapshots(store, old, new)
        elif only := old or new:
            root = inspection.describe(only.root())
            change = Change(inspection.LazyPath(), root if old else None, root if new else None)
            found.append(RunDifference(store, change, only.root()))
    return found


def _parse(stored: StoredSnapshot | None) -> inspection.ParsedSnapshot | None:
    return None if stored is None else parse(stored)


def _of_snapshots(
    store: str, old: inspection.ParsedSnapshot, new: inspection.ParsedSnapshot
) -> Iterator[RunDifference]:
    settings = _settings(old) & _settings(new)
    for change in compare(old.root(), new.root(), ""):
        steps = _steps(change.trail)
        if _is_only_an_alias(change, steps) or _COMPILERS_NOTE in steps:
            continue
        is_setting = any(steps[:length] in settings for length in range(1, len(steps) + 1))
        yield RunDifference(store, change, old.root(), is_setting=is_setting)
    news = _generators(new)
    for (process, name), before in _generators(old).items():
        if (after := news.get((process, name))) and any(compare(before, after, "")):
            trail = inspection.LazyPath().then(process).then(GENERATORS_STEP).then(name)
            change = Change(trail, inspection.describe(before), inspection.describe(after))
            yield RunDifference(store, change, old.root(), is_generator=True)


def _is_only_an_alias(change: Change, steps: tuple[str, ...]) -> bool:
    """A global such as `from random import shuffle` is saved once its generator has been set."""
    side = change.old or change.new
    if side is None or change.verb == "changed" or PROGRAM_STEP not in steps[-2:]:
        return False
    is_one_name = steps[-1] != PROGRAM_STEP
    found = [side] if is_one_name else [inspection.describe(each) for _, each in side.members()]
    return all(each.type_name == "types.MethodType" for each in found)


def _steps(trail: inspection.LazyPath) -> tuple[str, ...]:
    steps = []
    while trail.before is not None:
        steps.append(trail.step)
        trail = trail.before
    return tuple(reversed(steps))


def _settings(saved: inspection.ParsedSnapshot) -> set[tuple[str, ...]]:
    """Their paths start with a variable's name, which is a key of the root."""
    parsed = map(paths.parse, saved.catalog.loop.get("constants", ()))
    return {(paths.item(first[1:]), *rest) for first, *rest in parsed}


def _generators(saved: inspection.ParsedSnapshot) -> dict[tuple[str, str], inspection.Value]:
    """By the path of the root or the actor, and the step to the library."""
    found: dict[tuple[str, str], inspection.Value] = {}
    for number, node in enumerate(saved.catalog.nodes):
        if node.kind in (Kind.ROOT, Kind.ACTOR):
            part = saved.root(number).part
            states = inspection.describe(inspection.Value(part, part.top.get("generators")))
            found |= {(node.path, name): state for name, state in states.members()}
    return found
