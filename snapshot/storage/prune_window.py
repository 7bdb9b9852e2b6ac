"""Plans the pruning of a long history from the few manifests around the edge of `keep_last`.

A save reuses only packs of its base, which is at most `LEASE_COMMITS` ids older. So a pack that
so many snapshots in a row do without is in no later one, unless a rewind has brought it back.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from snapshot.storage.format import file_names
from snapshot.storage.leases import LEASE_COMMITS
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.retention import Retention
from snapshot.storage.stored_snapshot import StoredSnapshot

_MOST_READ = 32
_WINDOW = 4
"""How many snapshots beyond `keep_last` are looked at. One or two leave it with each save."""


class Removal(NamedTuple):
    """Snapshots to delete, and the packs that only they use."""

    ids: list[int]
    packs: set[str]


def applies(retention: Retention, newest: StoredSnapshot) -> bool:
    return not (retention.keep_best or retention.max_bytes or newest.summary.lineage.rewinds)


def plan(
    listing: SnapshotListing,
    retention: Retention,
    newest: StoredSnapshot,
    ids: list[int],
    spared: Collection[int],
) -> Removal | None:
    """None unless the store is long, and looks as these limits left it one save ago."""
    every = retention.keep_every
    if len(ids) <= _MOST_READ or ids[-1] != newest.id:
        return None
    if every and newest.summary.rising_since > ids[0]:  # A label may have been used twice.
        return None
    opened = cache(listing.open)

    def packs_of(some: Iterable[int]) -> set[str]:
        return {pack.name for id in some for pack in opened(id).summary.packs}

    window = ids[: -(retention.keep_last or 1)][-_WINDOW:]
    unwanted = [id for id in window if not every or (opened(id).step or 0) % every]
    if len(window) == _WINDOW and window[0] in unwanted:
        return None
    if not (unwanted := [id for id in unwanted if id not in spared]):
        return Removal([], set())
    rest = [id for id in ids if id not in unwanted]
    at = bisect_right(rest, unwanted[-1])
    later = rest[at : at + LEASE_COMMITS]
    if later[-1] != unwanted[-1] + LEASE_COMMITS:
        later = rest[at:]
    if len(later) > _MOST_READ:
        return None
    packs = packs_of(unwanted) - packs_of([*rest[:at][-1:], *later])
    first_use = min(map(file_names.first_id, packs), default=newest.id)
    earlier = rest[bisect_left(rest, first_use) : at]
    return None if len(earlier) > _MOST_READ else Removal(unwanted, packs - packs_of(earlier))
