"""Warns when a process runs a `store.range` loop again, on variables that have a past.

In a script the set-up makes the variables before each loop. A notebook's cell that is run again, or
a `fit` that is called in rounds, finds them as the last loop and the code since have left them.
"""

import weakref
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from types import FrameType
from typing import Any

from snapshot.codec.overwriting.keeping import is_a_value, is_tensor
from snapshot.core.amounts import first_few
from snapshot.errors import Notice
from snapshot.program.places import is_data

_NAMED = 8
_MEMBERS = 8


@dataclass(frozen=True)
class _Left:
    """How a loop at module level has left its variables. It keeps none of them alive."""

    namespace: int
    ids: dict[str, int]
    step: int


_by_store: dict[str, _Left] = {}
_finished: dict[str, list[weakref.ref[Any]]] = {}
"""By store, the objects that a function's loop had when it reached its end."""


def note_end(path: str, frame: FrameType, names: Collection[str], step: int) -> None:
    """`names` are those of the variables that the set-up made."""
    if frame.f_code.co_name == "<module>":
        ids = {name: id(frame.f_globals.get(name)) for name in names}
        _by_store[path] = _Left(id(frame.f_globals), ids, step)


def note_finished(path: str, frame: FrameType, variables: Mapping[str, Any]) -> None:
    if frame.f_code.co_name != "<module>":
        _finished[path] = [each for value in variables.values() for each in _references(value)]


def reused(path: str, variables: Mapping[str, Any]) -> list[str]:
    """The variables whose objects have been through a whole loop on this store."""
    earlier = {id(each()) for each in _finished.pop(path, ())}
    return [
        name
        for name, value in variables.items()
        if any(id(each()) in earlier for each in _references(value))
    ]


def _references(value: Any) -> list[weakref.ref[Any]]:
    """A dict or a list has no weak references, so its first members stand for it.

    A tensor gets none, since torch then refuses to swap it.
    """
    cls, found = type(value), []
    members = value.values() if cls is dict else value if cls in (list, tuple) else [value]
    for each in list(islice(members, _MEMBERS)):
        with suppress(TypeError):
            if is_data(each) and not (is_a_value(type(each)) or is_tensor(each)):
                found.append(weakref.ref(each))
    return found


def of_rounds(path: str, names: Collection[str]) -> list[Notice]:
    """`names` were `reused`, and are overwritten now."""
    reason = (
        f"has put back the saved values of {first_few(names, _NAMED)}, which undoes what was done "
        "to them since its last loop ended; and after a kill, the first of these loops would "
        "restore the newest step: give each round a store of its own, or write them as one loop"
    )
    return [Notice(path, "", reason, "rerun-loop")] if names else []


def at_new_run(path: str, frame: FrameType) -> list[Notice]:
    left, variables = _earlier(path, frame), frame.f_globals
    if not (left and left.ids) or any(
        id(variables.get(name)) != each for name, each in left.ids.items()
    ):
        return []
    reason = (
        "has no snapshot, so the loop starts over, but its variables hold the work of an earlier "
        f"loop that stopped at step {left.step}: interrupt it, delete the store and run the set-up "
        "again"
    )
    return [Notice(path, "", reason, "uncertain-step")]


def at_resume(path: str, frame: FrameType, restored: Collection[str]) -> list[Notice]:
    if _earlier(path, frame) is None or not restored:
        return []
    names = first_few(restored, _NAMED)
    reason = (
        f"has put back the saved values of {names}, which undoes what was done to them since the "
        "last loop: list those that are not the run's in exclude=, or put the loop in a function"
    )
    return [Notice(path, "", reason, "rerun-loop")]


def _earlier(path: str, frame: FrameType) -> _Left | None:
    left = _by_store.pop(path, None)
    is_same = left and frame.f_code.co_name == "<module>" and left.namespace == id(frame.f_globals)
    return left if is_same else None
