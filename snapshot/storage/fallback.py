"""Finds the newest whole snapshot of a damaged store."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from snapshot.errors import CorruptError, SnapshotWarning
from snapshot.storage import healing
from snapshot.storage.damage import damaged_packs
from snapshot.storage.errors import NewerFormat, Vanished
from snapshot.storage.format import file_names
from snapshot.storage.leases import list_leases
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.stored_snapshot import StoredSnapshot

T = TypeVar("T")

_ATTEMPTS = 5
"""How often a load starts over because its snapshot was pruned under it."""
_MOST_DAMAGE_LISTED = 10


def load_newest_whole(listing: SnapshotListing, load: Callable[[StoredSnapshot], T]) -> T:
    for _ in range(_ATTEMPTS - 1):
        with suppress(Vanished):
            return _load_past_damage(listing, load)
    return _load_past_damage(listing, load)


def _load_past_damage(listing: SnapshotListing, load: Callable[[StoredSnapshot], T]) -> T:
    damage: list[str] = []
    newest, may_be_rewound = listing.newest_id(), False
    for id in listing.history_from(newest):
        stored = None
        try:
            stored = _open(listing, id, newest)
            value = _load_healing(listing, stored, load)
        except NewerFormat:
            raise
        except CorruptError as error:
            damage.append(str(error))
            may_be_rewound |= stored is None and not _has_packs(listing, id)
            continue
        if damage:
            verdict = f"Fell back to step {stored.step} (snapshot {id}), the newest whole one."
            if may_be_rewound:
                verdict += " If a damaged manifest was a rewind's, stop the run and rewind again."
            warnings.warn(_report(damage, verdict), SnapshotWarning, stacklevel=5)
        _warn_of_lost_manifests(listing, newest, stored)
        return value
    if not damage:
        raise listing.no_snapshot()
    verdict = (
        f"{listing.backend.locate()} holds no whole snapshot. `snapshot repair` says which of its "
        "values are left. To start over, move it away."
    )
    raise CorruptError(_report(damage, verdict))


def _has_packs(listing: SnapshotListing, id: int) -> bool:
    """Whether the commit with that id wrote data, which a rewind does not."""
    return id in map(file_names.first_id, _drafts(listing))


def _drafts(listing: SnapshotListing) -> Iterator[str]:
    return filter(file_names.DRAFT_NAME.fullmatch, listing.backend.list(file_names.PACKS))


def _load_healing(
    listing: SnapshotListing, stored: StoredSnapshot, load: Callable[[StoredSnapshot], T]
) -> T:
    """Damage that is known is looked at first, since a load may start many actors."""

    def attempt() -> T:
        stored.verify_packs(damaged_packs(listing.backend))
        return load(stored)

    for _ in range(_ATTEMPTS - 1):
        try:
            return attempt()
        except CorruptError as error:
            outcome = stored.origin.is_blamed(error) and healing.heal_marked(listing)
            packs = set(stored.summary.packs)
            if not (outcome and any(chunk.pack in packs for chunk in outcome.healed)):
                raise
            warnings.warn(f"{error}. It is healed now.", SnapshotWarning, stacklevel=6)
    return attempt()


def _warn_of_lost_manifests(listing: SnapshotListing, newest: int, stored: StoredSnapshot) -> None:
    """A save's packs have a lease until its manifest exists. These have neither."""
    backend = listing.backend
    later = {draft for draft in _drafts(listing) if file_names.first_id(draft) > newest}
    if later:
        leases = list_leases(backend, newest)
        later -= {lease.draft for lease in (*leases.live, *leases.lapsed)}
    later = {draft for draft in later if backend.list(file_names.pack(draft))}
    if later and listing.newest_id() == newest:
        highest = max(map(file_names.first_id, later))
        warnings.warn(
            f"{backend.locate()} has data of saves up to id {highest}, "
            f"but its manifests end at id {newest}, so the run resumes from step {stored.step}. If "
            f"the store is an unfinished copy, stop the run and copy {file_names.MANIFESTS}/ again",
            SnapshotWarning,
            stacklevel=6,
        )


def _open(listing: SnapshotListing, id: int, newest: int) -> StoredSnapshot:
    try:
        return replace(listing.open(id), is_newest=id == newest)
    except FileNotFoundError:
        if listing.newest_id() == newest:
            raise listing.lost_manifest(id) from None
        raise Vanished(f"snapshot {id} of {listing.backend.locate()} was just pruned") from None


def _report(damage: list[str], verdict: str) -> str:
    return "\n".join([*damage[:_MOST_DAMAGE_LISTED], verdict])


@contextmanager
def advising(advice: Callable[[], str]) -> Iterator[None]:
    """Add a line to a `CorruptError`, unless that is empty."""
    try:
        yield
    except NewerFormat:
        raise
    except CorruptError as error:
        if line := advice():
            raise CorruptError(f"{error}\n{line}") from error.__cause__
        raise


@contextmanager
def naming_newest_whole(*snapshots: StoredSnapshot) -> Iterator[None]:
    """Around reading snapshots: if one is a store's and damaged, say which is still whole there."""
    try:
        yield
    except CorruptError as error:
        blamed = [each for each in snapshots if len(snapshots) == 1 or each.origin.is_blamed(error)]
        with advising(lambda: advice_for(blamed[0]) if blamed else ""):
            raise


def advice_for(stored: StoredSnapshot) -> str:
    """What to use in place of a damaged snapshot. For a single file there is nothing to say."""
    return newest_whole(SnapshotListing(stored.origin.backend)) if stored.origin.in_store else ""


def newest_whole(listing: SnapshotListing) -> str:
    """Say which snapshot can still be loaded. That takes reading it."""
    for id in listing.history_from(listing.newest_id()):
        try:
            stored = listing.open(id)
            stored.verify()
        except (CorruptError, FileNotFoundError):
            continue
        except OSError as error:
            return f"The search for the newest whole snapshot failed: {error}"
        return (
            f"The newest whole snapshot is step {stored.step} (snapshot {id}); "
            "load_or falls back to it."
        )
    return "The store holds no whole snapshot."
