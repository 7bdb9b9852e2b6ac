"""Follows a path, or every path."""

import difflib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

from snapshot._native import Term
from snapshot.core import paths
from snapshot.core.program_names import PROGRAM_STEP
from snapshot.errors import ROOT, RestoreError
from snapshot.inspection.members import CONTAINERS, describe, program_of, unnamed_members
from snapshot.inspection.model import Description
from snapshot.inspection.streams import Value, is_a

_WRAPPED = (".policies", ".data", ".__state__", ".__args__")
"""Where an object may keep what looks like its own: a `PolicyMap` does, and a `UserDict`."""
_COLLECTIONS = {
    f"collections.{name}" for name in ("Counter", "OrderedDict", "defaultdict", "deque")
}
_TORCH_CONTAINERS = "torch.nn.modules.container."
_LISTED = 12
_COMPARED = 10_000


class PathError(RestoreError, KeyError):
    """A snapshot has nothing of the kind that was asked for at a path."""

    def __str__(self) -> str:
        return str(self.args[0])  # Not quoted, as a `KeyError`'s would be.


@dataclass(eq=False, slots=True)
class LazyPath:
    """A path, spelled only when asked: the paths of a long chain have quadratic length."""

    before: "LazyPath | None" = None
    step: str = ""

    def then(self, step: str) -> Self:
        return type(self)(self, step)

    def __str__(self) -> str:
        steps = []
        trail: LazyPath | None = self
        while trail is not None:
            steps.append(trail.step)
            trail = trail.before
        return paths.format(reversed(steps))


def find(root: Value, path: str) -> tuple[LazyPath, Value]:
    """The value at `path`, and that path as `walk` spells it."""
    trail, value = LazyPath(), root
    for step in paths.parse(path):
        holder = describe(value)
        if (found := member(holder, step)) is None:
            raise PathError(f"the snapshot has no {path}: {explain(trail, holder, step)}")
        trail, value = trail.then(found[0]), found[1]
    return trail, value


def walk(trail: LazyPath, start: Value) -> Iterator[tuple[LazyPath, Description]]:
    """Each member of each object, constants aside. An object is entered by its shortest path."""
    first = describe(start)
    yield trail, first
    entered, pending = {first}, deque([(trail, first)])
    while pending:
        trail, holder = pending.popleft()
        for step, value in holder.members():
            if type(value.term) is Term:
                found = trail.then(step), describe(value)
                yield found
                if found[1] not in entered:
                    entered.add(found[1])
                    pending.append(found)


def member(holder: Description, step: str) -> tuple[str, Value] | None:
    """The value that one step leads to, after that step as `walk` spells it."""
    return _member(holder, step) or _wrapped_member(holder, step)


def items_of(holder: Description) -> dict[str, Value] | None:
    """By step, what `[*]` matches. `None` if the value is not a collection."""
    if items := _own_items(holder):
        return items
    if not is_a(holder.term, *CONTAINERS):
        for name in _WRAPPED[:-1]:
            if name in holder.entries:
                inner = describe(Value(holder.part, holder.entries[name]))
                if is_collection(inner):
                    return _own_items(inner)
    return {} if is_collection(holder) or holder.type_name.startswith(_TORCH_CONTAINERS) else None


def is_collection(value: Description) -> bool:
    """Whether its items are all that there is to it."""
    return is_a(value.term, *CONTAINERS) or value.is_ordered or value.type_name in _COLLECTIONS


def _own_items(holder: Description) -> dict[str, Value]:
    """The items of a torch module are the modules and tensors in it, which may have names."""
    return {
        step: value
        for step, value in holder.members()
        if step[0] == "[" or holder.is_ordered or (holder.is_module and _is_torchs(describe(value)))
    }


def _is_torchs(value: Description) -> bool:
    return value.is_module or value.kind == "array"


def _member(holder: Description, step: str) -> tuple[str, Value] | None:
    """A saved state does not say whether its keys were attributes, so either spelling will do."""
    spelling = step if step in holder.entries else _other_spelling(step)
    if spelling in holder.entries:
        return spelling, Value(holder.part, holder.entries[spelling])
    if step == PROGRAM_STEP and (program := program_of(holder)):
        return step, program
    if step.startswith("[<") and step in (unnamed := unnamed_members(holder)):
        return step, Value(holder.part, unnamed[step])
    if (index := paths.index_of(step)) is not None:
        count = len(holder.items)
        if -count <= index < count:
            return f"[{index % count}]", Value(holder.part, holder.items[index])
        if holder.is_ordered and -holder.length <= index < holder.length:
            return list(holder.members())[index]
        if index < 0 and holder.type_name.startswith(_TORCH_CONTAINERS):
            layers = list(_own_items(holder).items())
            return layers[index] if -index <= len(layers) else None
    return None


def _wrapped_member(holder: Description, step: str) -> tuple[str, Value] | None:
    for name in _WRAPPED if holder.kind != "container" else ():
        if name in holder.entries and (step[0] == "[" or name == ".__state__"):
            inner = describe(Value(holder.part, holder.entries[name]))
            if found := _member(inner, step):
                return name + found[0], found[1]
    return None


def _other_spelling(step: str) -> str:
    if step[0] == ".":
        return f"[{step[1:]!r}]"
    return f".{step[2:-2]}" if step[1] == "'" and paths.is_attribute(step[2:-2]) else step


def is_private(step: str) -> bool:
    """Not the module inside a compiled one, which is all that the wrapper has."""
    return step.startswith("._") and step != "._orig_mod"


def explain(trail: LazyPath, holder: Description, step: str) -> str:
    subject = f"{str(trail) or ROOT} ({holder.type_name})"
    there = [f"[0] to [{len(holder.items) - 1}]"] if len(holder.items) > 1 else []
    there += ["[0]"] * (len(holder.items) == 1)
    close = difflib.get_close_matches(
        step[:80], [s[:80] for s in islice(holder.entries, _COMPARED)]
    )
    public = (each for each in holder.entries if not is_private(each))
    named = list(
        dict.fromkeys([*close, *islice(public, _LISTED), *islice(holder.entries, _LISTED)])
    )
    there += named[:_LISTED]
    if len(holder.entries) > _LISTED:
        there.append(f"and {len(holder.entries) - _LISTED:,} more")
    if not there:
        return f"{subject} has no members that a path can name"
    return f"{subject} has no {step}, but has {', '.join(there)}"
