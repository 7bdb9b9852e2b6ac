"""Deletes snapshots and packs beside other writers, pruners and readers, without locks.

The order of the listings is what makes it safe; docs/format.md derives it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from snapshot.errors import CorruptError
from snapshot.storage import prune_window
from snapshot.storage.backends.base import each
from snapshot.storage.damage import damaged_packs
from snapshot.storage.format import file_names
from snapshot.storage.format.lineage import Lineage
from snapshot.storage.leases import Leases, list_leases
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.pack_usage import PackUsage
from snapshot.storage.retention import Retention
from snapshot.storage.stored_snapshot import StoredSnapshot

_ATTEMPTS = 4

PackListing = dict[str, set[str]]
"""For each draft's folder, its files, named as manifests name packs."""


@dataclass(frozen=True)
class Pruner:
    """Applies a retention to one store."""

    listing: SnapshotListing
    retention: Retention
    keep_abandoned: bool = True

    def plan(self) -> list[int]:
        """The ids that `prune` would remove."""
        backend, newest = self.listing.backend, self.listing.newest_id()
        leases = list_leases(backend, newest)
        usage = PackUsage().refreshed(self.listing)
        return self._unwanted(usage, newest, leases, damaged_packs(backend))

    def prune(self, before_removal: Callable[[list[int]], None] | None = None) -> PackUsage | None:
        """Apply retention and clear leftovers. Returns what is left, unless saves kept coming."""
        backend, usage = self.listing.backend, PackUsage()
        for _ in range(_ATTEMPTS):
            newest = self.listing.newest_id()
            damaged = damaged_packs(backend)
            pack_listing = self._list_packs()
            leases = list_leases(backend, newest)
            usage = usage.refreshed(self.listing)
            unwanted = self._unwanted(usage, newest, leases, damaged)
            if before_removal:
                before_removal(unwanted)
            self._remove_manifests(unwanted, newest)
            usage.remove(unwanted)
            # After a commit, the listing may have missed a manifest, and so some packs' users.
            if self.listing.newest_id() == newest:
                self._sweep(usage, newest, pack_listing, leases, damaged)
                return usage
        return None

    def prune_known(self, usage: PackUsage, newest: int) -> PackUsage | None:
        """`prune` without its long listings, for a usage that is complete up to `newest`."""
        backend = self.listing.backend
        leases = list_leases(backend, newest)
        if leases.lapsed or usage.unreadable or damaged_packs(backend):
            return self.prune()
        unwanted = self._unwanted(usage, newest, leases, damaged=set())
        if not unwanted:
            return usage
        return usage if self._remove(unwanted, usage.remove(unwanted), newest) else self.prune()

    def prune_window(self, newest: StoredSnapshot, ids: list[int] | None) -> list[int] | None:
        """`prune` for a process that knows at most the `ids` of a long history.

        Returns those that are left, or None if `prune` is needed after all.
        """
        if not prune_window.applies(self.retention, newest):
            return None
        leases = list_leases(self.listing.backend, newest.id)
        if leases.lapsed or damaged_packs(self.listing.backend):
            return None
        ids = ids or self.listing.ids()
        try:
            removal = prune_window.plan(self.listing, self.retention, newest, ids, _spared(leases))
        except (CorruptError, FileNotFoundError):
            return None
        if removal is None or not self._remove(*removal, newest.id):
            return None
        return [id for id in ids if id not in removal.ids]

    def _remove(self, ids: list[int], packs: set[str], newest: int) -> bool:
        """Leaves the packs, and says so, if there has been a commit since `newest`."""
        self._remove_manifests(ids, newest)
        if self.listing.newest_id() != newest:
            return False
        self._remove_packs(packs, {name.partition("/")[0] for name in packs})
        return True

    def _unwanted(
        self, usage: PackUsage, newest: int, leases: Leases, damaged: set[str]
    ) -> list[int]:
        entries = list(usage.entries.values())
        lineage = entries[-1].lineage if entries else Lineage()
        if not self.keep_abandoned:
            entries = [entry for entry in entries if not lineage.is_abandoned(entry.id)]
        kept = self.retention.select(entries, lineage)
        if damaged:  # damaged snapshots must not push the last whole ones out
            whole = [entry for entry in entries if damaged.isdisjoint(entry.packs)]
            kept |= self.retention.select(whole, lineage)
        if usage.unreadable:  # one may be worth mending, for as long as it is recent
            recent = [entry for entry in entries if lineage.lists(entry.id)]
            recent = recent[-(self.retention.keep_last or 0) :]
            oldest = min((entry.id for entry in recent if entry.id in kept), default=0)
            kept |= {id for id in usage.unreadable if id > oldest or self.retention.keeps_all}
        kept |= _spared(leases)
        rest = (usage.entries.keys() - kept) | (usage.unreadable - kept)
        return sorted(id for id in rest if id < newest)

    def _sweep(
        self,
        usage: PackUsage,
        newest: int,
        pack_listing: PackListing,
        leases: Leases,
        damaged: set[str],
    ) -> None:
        """Remove the packs that no snapshot and no draft needs, and the marks of what is gone."""
        used = set(usage.users)
        # An unreadable manifest may need any pack up to its own. Packs from beyond the newest mean
        # that manifests have gone missing, unless a lease shows that their save never ended.
        accounted_for = range(max(usage.unreadable, default=0) + 1, newest + 1)
        idle = {draft for draft in pack_listing if file_names.first_id(draft) in accounted_for}
        idle |= {
            h.draft for h in leases.lapsed if file_names.first_id(h.draft) >= accounted_for.start
        }
        idle -= {lease.draft for lease in leases.live}
        dead = {name for draft in idle for name in pack_listing.get(draft, ())} - used
        self._remove_packs(
            dead, {draft for draft in idle if used.isdisjoint(pack_listing.get(draft, ()))}
        )

        gone = damaged - used - (set().union(*pack_listing.values()) - dead)
        marks = [*map(file_names.damage_mark, gone), *(lease.name for lease in leases.lapsed)]
        self.listing.backend.delete(marks)

    def _remove_manifests(self, ids: list[int], newest: int) -> None:
        backend = self.listing.backend
        # Durably, or a power cut could bring back a manifest whose packs are gone.
        backend.delete([file_names.manifest(id) for id in ids], durably=True)
        for shard in {id // file_names.SHARD for id in ids} - {newest // file_names.SHARD}:
            backend.remove_folder(file_names.shard(shard))

    def _remove_packs(self, packs: set[str], drafts: set[str]) -> None:
        backend = self.listing.backend
        backend.delete([file_names.pack(name) for name in sorted(packs)])
        for draft in drafts:
            backend.remove_folder(file_names.pack(draft))

    def _list_packs(self) -> PackListing:
        backend = self.listing.backend

        def files(draft: str) -> set[str]:
            listed = filter(file_names.DRAFT_FILE.fullmatch, backend.list(file_names.pack(draft)))
            return {f"{draft}/{name}" for name in listed}

        drafts = list(filter(file_names.DRAFT_NAME.fullmatch, backend.list(file_names.PACKS)))
        return dict(zip(drafts, each(backend, files, drafts), strict=True))


def _spared(leases: Leases) -> set[int]:
    return {id for lease in leases.live for id in (lease.id, lease.id + 1)}
