"""Which actors of a snapshot share a torch process group, from the records of their processes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from snapshot.core.amounts import first_few

KEY = "process_group"
"""Where a node's `settings` hold its membership. docs/format.md lists the fields."""

Membership = Mapping[str, Any]
T = TypeVar("T")

_MOST_NAMED = 8


@dataclass(frozen=True)
class Ranks(Generic[T]):
    """Those of one process group's ranks that are at hand."""

    world_size: int
    members: dict[T, int]
    """The rank of each, in the order of the ranks."""

    @property
    def is_whole(self) -> bool:
        return list(self.members.values()) == list(range(self.world_size))

    @property
    def first(self) -> T:
        return next(iter(self.members))

    def gap(self) -> str:
        """Says of the `first` what its group lacks."""
        missing = sorted(set(range(self.world_size)) - set(self.members.values()))
        lack = f"without {spell(missing)}" if missing else "with some ranks twice"
        return f"rank {self.members[self.first]} of a process group of {self.world_size}, {lack}"


def by_group(memberships: Iterable[tuple[T, Membership | None]]) -> list[Ranks[T]]:
    ranked = [(key, each) for key, each in memberships if each]
    groups: dict[str, Ranks[T]] = {}
    for key, each in sorted(ranked, key=lambda pair: pair[1]["rank"]):
        groups.setdefault(each["id"], Ranks(each["world_size"], {})).members[key] = each["rank"]
    return list(groups.values())


def spell(ranks: list[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {first_few(ranks, _MOST_NAMED)}"
