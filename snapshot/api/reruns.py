"""Warns when a notebook runs a `store.range` loop again, on variables that have a past.

In a script the set-up makes the variables before each loop. A cell that is run again finds them as
the last loop and the cells since have left them.
"""

from collections.abc import Collection
from dataclasses import dataclass
from types import FrameType

from snapshot.core.amounts import first_few
from snapshot.errors import Notice

_NAMED = 8


@dataclass(frozen=True)
class _Left:
    """How a loop at module level has left its variables. It keeps none of them alive."""

    namespace: int
    ids: dict[str, int]
    step: int


_by_store: dict[str, _Left] = {}


def note_end(path: str, frame: FrameType, names: Collection[str], step: int) -> None:
    """`names` are those of the variables that the set-up made."""
    if frame.f_code.co_name == "<module>":
        ids = {name: id(frame.f_globals.get(name)) for name in names}
        _by_store[path] = _Left(id(frame.f_globals), ids, step)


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
