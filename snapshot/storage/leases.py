"""The empty files by which drafts ask pruners to spare what they need.

A lease is no lock. It keeps nobody waiting, and it lapses by the count of commits, not by a clock.
"""

import re
from dataclasses import dataclass

from snapshot.storage import draft_process
from snapshot.storage.backends.base import Backend
from snapshot.storage.format import file_names

LEASE_COMMITS = 8
"""A lease lapses when this many snapshots have followed the one that it names."""

_NAME = re.compile(rf"([0-9]{{12}})_({file_names.DRAFT_NAME.pattern})_([0-9a-f-]+)")


@dataclass(frozen=True)
class Lease:
    """One draft's request that pruners spare its packs and the snapshot that it builds on."""

    id: int
    """The newest snapshot when the lease was placed. It and the next are spared."""
    draft: str
    """Whose packs are spared."""
    owner: str

    @property
    def name(self) -> str:
        return f"{file_names.LEASES}/{self.id:012d}_{self.draft}_{self.owner}"

    def has_lapsed(self, newest: int) -> bool:
        token = self.draft.partition("-")[2]
        return newest >= self.id + LEASE_COMMITS or draft_process.is_abandoned(self.owner, token)


@dataclass(frozen=True)
class Leases:
    """The leases of a store, as one listing found them."""

    live: list[Lease]
    lapsed: list[Lease]


def list_leases(backend: Backend, newest: int) -> Leases:
    leases = Leases([], [])
    for match in filter(None, map(_NAME.fullmatch, backend.list(file_names.LEASES))):
        lease = Lease(int(match[1]), match[2], match[3])
        (leases.lapsed if lease.has_lapsed(newest) else leases.live).append(lease)
    return leases
