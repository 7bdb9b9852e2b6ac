"""Makes an older snapshot the newest, by committing a copy of its manifest."""

from collections.abc import Mapping
from typing import Any

from snapshot.storage.claim import Claim
from snapshot.storage.damage import damaged_packs
from snapshot.storage.errors import Vanished
from snapshot.storage.format import file_names
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.retention import Retention
from snapshot.storage.stored_snapshot import StoredSnapshot
from snapshot.storage.transaction import StoreDraft


def rewind(
    listing: SnapshotListing, target: StoredSnapshot, contents: Mapping[str, Any]
) -> StoredSnapshot:
    _check_packs(listing, target)
    # The outer draft's lease keeps today's newest snapshot, in case the copy must be undone.
    with StoreDraft(listing, Retention(), False):
        before = listing.latest_readable(listing.newest_id())
        copy = _commit_copy(listing, target, contents)
        # A pruner deletes a manifest, then checks for new commits, then deletes the packs. So if
        # the manifest is still there, every pruner will see the copy in time.
        if listing.backend.size(file_names.manifest(target.id)) is None:
            if before:
                _commit_copy(listing, before, before.contents)
            raise _pruned(target)
    return copy


def _commit_copy(
    listing: SnapshotListing, original: StoredSnapshot, contents: Mapping[str, Any]
) -> StoredSnapshot:
    claim = Claim(known=None, onto=original.summary, is_copy=True)
    with StoreDraft(listing, Retention(), False, claim) as draft:
        return draft.commit_copy(original, contents)


def _check_packs(listing: SnapshotListing, target: StoredSnapshot) -> None:
    """For what can be seen without reading them."""
    backend, packs = listing.backend, target.summary.packs
    marked = damaged_packs(backend)
    sizes = backend.sizes([file_names.pack(pack.name) for pack in packs])
    if backend.size(file_names.manifest(target.id)) is None:
        raise _pruned(target)
    for pack, size in zip(packs, sizes, strict=True):
        if size != pack.size or pack.name in marked:
            target.verify()  # The damage may lie in chunks that it does not use.
            return


def _pruned(target: StoredSnapshot) -> Vanished:
    return Vanished(f"{target.location} was pruned meanwhile, so the store is not rewound")
