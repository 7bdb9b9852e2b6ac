"""Which of a store's snapshots lead to a given one, and which loop made them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self


class Head(NamedTuple):
    """The latest commit by a loop, a rewind or a fork. Plain saves pass it on unchanged."""

    writer: str = ""
    """A random token of the loop or the call that made it."""
    id: int = 0


class Rewind(NamedTuple):
    """A commit that goes on from an older snapshot. The ids between the two are abandoned."""

    id: int
    to: int
    is_copy: bool
    """The commit has the very state of that snapshot, and takes its place in the history."""


class Parent(NamedTuple):
    """The snapshot from which a store was forked."""

    path: str
    step: int
    id: int


@dataclass(frozen=True)
class Lineage:
    """Each manifest has one, and that of the newest says what the store's history is."""

    head: Head = field(default_factory=Head)
    rewinds: tuple[Rewind, ...] = ()
    """Those on the way to this snapshot, oldest first."""
    parent: Parent | None = None

    def is_abandoned(self, id: int) -> bool:
        return any(rewind.to < id < rewind.id for rewind in self.rewinds)

    @cached_property
    def copies(self) -> dict[int, int]:
        """From each snapshot that a rewind has copied, to its copy."""
        return {rewind.to: rewind.id for rewind in self.rewinds if rewind.is_copy}

    def lists(self, id: int, abandoned: bool = False) -> bool:
        """Whether a listing shows that snapshot."""
        return id not in self.copies and (abandoned or not self.is_abandoned(id))

    def to_plain(self) -> dict[str, Any]:
        return {"head": self.head, "rewinds": self.rewinds, "parent": self.parent}

    @classmethod
    def from_plain(cls, plain: Any) -> Self:
        """Raises `KeyError`, `TypeError` or `ValueError` if it is malformed."""
        if plain is None:
            return cls()
        parent = None if plain["parent"] is None else _typed(Parent, plain["parent"])
        rewinds = tuple(_typed(Rewind, each) for each in plain["rewinds"])
        return cls(_typed(Head, plain["head"]), rewinds, parent)


def _typed(record: Any, values: Any) -> Any:
    if list(map(type, values)) != list(record.__annotations__.values()):
        raise TypeError(f"{values!r:.80} is not a {record.__name__.lower()}")
    return record(*values)
