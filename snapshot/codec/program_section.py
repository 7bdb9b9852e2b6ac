"""The section of a stream that follows the root: the program state of the process.

It shares the stream, so whatever the root and a global both hold is one object again. It comes
last and each of its names is marked, so a fault in it is told from one in the root.
"""

import pickle
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from snapshot.core.program_names import ProgramName
from snapshot.errors import RestoreError
from snapshot.inspection.streams import ParsedStream

NAMESPACE_KEY = "__snapshot_namespace__"
"""In the saved globals of a function, the owner that those globals are."""


@dataclass(frozen=True)
class ProgramSource:
    """Gives an encode the program state."""

    collect: Callable[[Collection[type]], Mapping[ProgramName, object]]
    """Called once the root is written, with the types of all that it holds."""
    namespaces: Mapping[int, str]
    """By the `id` of each dict of globals that is watched, its owner."""


@dataclass(frozen=True)
class NameMark:
    """Is written before the value of one name."""

    name: ProgramName


@dataclass
class ProgramReport:
    """What became of the program state in one encode."""

    faults: dict[ProgramName, str] = field(default_factory=dict)
    """Why a name cannot be saved. If there are any, the blobs are of no use."""
    losses: dict[ProgramName, str] = field(default_factory=dict)
    needs: dict[str, Any] = field(default_factory=dict)
    """The header of the whole stream."""


@dataclass(frozen=True)
class ProgramRequest:
    """What a decode is to build of the program state."""

    names: Collection[ProgramName] = ()
    find_namespace: Callable[[str], dict[str, Any] | None] = lambda owner: None


class ProgramNameError(RestoreError):
    """The root was built, but the value of one name of the program state was not."""

    def __init__(self, name: ProgramName, cause: BaseException) -> None:
        super().__init__(" ".join(str(cause).split()))
        self.name = name


def saved_values(saved: ParsedStream) -> dict[ProgramName, Any]:
    """The term of each name."""
    entries = saved.entries(saved.program) if saved.program else []
    return {ProgramName(*saved.arguments(key)): term for key, term in entries}


def leaving_out(
    saved: ParsedStream, wanted: Collection[ProgramName]
) -> dict[tuple[int, int], bytes]:
    """The substitutes for a slice in which all other names are None."""
    substitutes = {}
    for change in saved.changes(saved.program) if saved.program else ():
        for position, key in list(enumerate(saved.operands(change)))[1::2]:
            if ProgramName(*saved.arguments(key)) not in wanted:
                substitutes[change.id, position + 1] = pickle.NONE
    if substitutes and "first" in saved.top:  # It would build them all the same.
        (change,) = saved.changes(saved.terms.root())
        substitutes[change.id, saved.operands(change).index("first") + 1] = pickle.NONE
    return substitutes
