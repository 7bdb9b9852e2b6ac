"""The housekeeping around each save, at a cost that does not grow with the store."""

import warnings
from contextlib import suppress

from snapshot.errors import CorruptError, SnapshotWarning
from snapshot.storage import healing
from snapshot.storage.backends.base import Backend
from snapshot.storage.damage import damaged_packs
from snapshot.storage.format import file_names
from snapshot.storage.leases import list_leases
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.pack_usage import PackUsage, entry_of
from snapshot.storage.prune import Pruner
from snapshot.storage.retention import Retention
from snapshot.storage.stored_snapshot import StoredSnapshot

_REMEMBERED_STORES = 8
_FULL_PRUNE_EVERY = 256
"""A window misses the packs that a killed pruner has left, so it cannot serve for ever."""

_usage_by_store: dict[Backend, tuple[bytes, PackUsage | list[int]]] = {}
"""For the stores last saved to: the seal of that save, and the snapshots or ids that it left."""
_past_healing: dict[Backend, set[str]] = {}
"""The damaged packs that this process has failed to heal."""


def before_save(listing: SnapshotListing) -> None:
    """Clear what killed saves left, which may be what is filling the disk."""
    with suppress(OSError):
        _clear_leftovers(listing, newest=0)


def heal(listing: SnapshotListing, has_copies: bool) -> healing.Healing | None:
    """After a commit. `has_copies` says that it has written afresh what lay in damaged packs."""
    backend, outcome = listing.backend, None
    with suppress(OSError):
        if damaged_packs(backend) - (set() if has_copies else _past_healing.get(backend, set())):
            outcome = healing.heal_marked(listing)
            healed = {chunk.pack.name for chunk in outcome.healed} if outcome else set()
            _past_healing[backend] = damaged_packs(backend) - healed
    return outcome


def after_commit(
    listing: SnapshotListing,
    retention: Retention,
    stored: StoredSnapshot,
    previous: StoredSnapshot | None,
) -> None:
    """The snapshot is durable by now, so trouble here is only a warning."""
    backend = listing.backend
    if retention.keep_best and retention.score(stored.metadata) is None:
        key = retention.keep_best[0]
        _warn(f"keep_best cannot rank step {stored.step}: its metadata has no number {key!r}")
    try:
        if backend.size(file_names.USED) is None:
            backend.touch(file_names.USED)
        if retention.keeps_all:
            _clear_leftovers(listing, stored.id)
        else:
            _apply(Pruner(listing, retention), stored, previous)
    except (OSError, CorruptError) as error:
        _warn(f"step {stored.step} is saved, but {backend.locate()} was not pruned: {error}")


def forget(backend: Backend) -> None:
    """After a prune by other rules, which the remembered usage knows nothing of."""
    _usage_by_store.pop(backend, None)


def _clear_leftovers(listing: SnapshotListing, newest: int) -> None:
    if list_leases(listing.backend, newest).lapsed:
        Pruner(listing, Retention()).prune()


def _apply(pruner: Pruner, stored: StoredSnapshot, previous: StoredSnapshot | None) -> None:
    """Reads every manifest only where neither its memory nor a few manifests will do."""
    backend = pruner.listing.backend
    seal, known = _usage_by_store.pop(backend, (None, None))
    if not (previous and (previous.id, previous.origin.seal) == (stored.id - 1, seal)):
        known = None
    left: PackUsage | list[int] | None = None
    if isinstance(known, PackUsage):
        known.add(entry_of(stored))
        left = pruner.prune_known(known, stored.id)
    else:
        if stored.id % _FULL_PRUNE_EVERY:
            left = pruner.prune_window(stored, known and [*known, stored.id])
        left = left or pruner.prune()
    ids = left.entries if isinstance(left, PackUsage) else left
    if left and ids and next(reversed(ids)) == stored.id:
        _usage_by_store[backend] = (stored.origin.seal, left)
        for oldest in list(_usage_by_store)[:-_REMEMBERED_STORES]:
            forget(oldest)


def _warn(message: str) -> None:
    warnings.warn(message, SnapshotWarning, stacklevel=2)
