"""Drafts whose writers this machine cannot see: those of other containers, or from before a reboot.

Their writers may be alive, so a draft is first *revoked*: made unable to commit.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from snapshot.core.amounts import counted, size
from snapshot.errors import CorruptError
from snapshot.storage import draft_process
from snapshot.storage.backends.base import Backend
from snapshot.storage.errors import Stale
from snapshot.storage.format import file_names
from snapshot.storage.leases import Lease, list_leases
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.prune import Pruner
from snapshot.storage.retention import Retention


def _leases(listing: SnapshotListing) -> list[Lease]:
    live = list_leases(listing.backend, listing.newest_id()).live
    return [lease for lease in live if draft_process.is_foreign(lease.owner)]


def _bytes_of(backend: Backend, drafts: set[str]) -> int:
    folders = map(file_names.pack, drafts)
    files = [f"{folder}/{name}" for folder in folders for name in backend.list(folder)]
    return sum(filter(None, backend.sizes(files)))


def held(listing: SnapshotListing) -> tuple[int, int]:
    """How many there are, and the bytes that they hold."""
    drafts = {lease.draft for lease in _leases(listing)}
    return len(drafts), _bytes_of(listing.backend, drafts)


def describe(count: int, nbytes: int) -> str:
    saves, verb = counted(count, "unfinished save"), "holds" if count == 1 else "hold"
    return (
        f"{saves} of other machines or containers {verb} {size(nbytes)}. If no such save is still "
        "running, free that with `snapshot prune --drafts`"
    )


def revoke(listing: SnapshotListing, on_trust: bool = False) -> bool:
    """The next prune then frees them. Says whether there were any.

    With `on_trust`, also those that cannot be stopped: of release 0.1, or in an object store.
    """
    backend = listing.backend
    leases = [
        lease
        for lease in _leases(listing)
        if on_trust or (draft_process.is_revocable(lease.owner) and not backend.remote)
    ]
    # A writer makes its scratch file, checks its lease and links the file, in that order. So in
    # this order, it either has committed by now or never will.
    backend.delete([lease.name for lease in leases])
    backend.delete([file_names.scratch(draft) for draft in {lease.draft for lease in leases}])
    for lease in leases:
        backend.touch(replace(lease, owner=draft_process.NOBODY).name)
    return bool(leases)


@contextmanager
def making_room(listing: SnapshotListing) -> Iterator[None]:
    """Around a save. If the disk is full, this frees what it can and has the save start over."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        with suppress(OSError, CorruptError):
            if revoke(listing):
                Pruner(listing, Retention()).prune()
                reason = "the disk was full, and the drafts of other machines are now freed"
                place = listing.backend.locate()
                raise Stale(f"a save to {place} must start over: {reason}") from error
            if (found := held(listing))[0]:
                error.strerror = f"{error.strerror}. {describe(*found)}"
        raise
