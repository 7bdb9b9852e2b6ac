"""A save to a store, from its beginning to its commit. docs/format.md gives the reasons."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from snapshot import _native
from snapshot.storage import auto_prune, draft_process
from snapshot.storage.claim import Claim
from snapshot.storage.damage import damaged_packs
from snapshot.storage.dedup import plan_dedup
from snapshot.storage.errors import Stale
from snapshot.storage.foreign_drafts import making_room
from snapshot.storage.format import file_names
from snapshot.storage.format.header import HEADER_BYTES, encode_header
from snapshot.storage.format.labels import check_step
from snapshot.storage.format.lineage import Lineage
from snapshot.storage.format.manifest import Pack, Part, Summary, check_commit, encode_sections
from snapshot.storage.healing import Healing
from snapshot.storage.leases import LEASE_COMMITS, Lease
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.retention import Retention
from snapshot.storage.stored_snapshot import StoredSnapshot
from snapshot.storage.write_handle import StoreWriteHandle


class StoreDraft:
    """A save in progress. Closing it without a commit removes what it wrote."""

    def __init__(
        self,
        listing: SnapshotListing,
        retention: Retention,
        compress: bool,
        claim: Claim | None = None,
        parity: bool = False,
    ) -> None:
        self._listing, self._backend = listing, listing.backend
        self._retention, self._claim = retention, claim
        self._token = draft_process.open_token()
        self._leases: list[Lease] = []
        self._patience = 4 * LEASE_COMMITS
        self._ended = False
        self._in_doubt = False
        """Whether a manifest that names this draft's packs exists, or may yet appear."""
        self.healing: Healing | None = None
        """After the commit, what it did about damage that was known."""
        try:
            newest = listing.newest_id()
            self._name = file_names.draft(newest, self._token)
            self._scratch = file_names.scratch(self._name)
            self._lease = self._lease_newest(newest)
            self._backend.make_folder(file_names.pack(self._name))
            self._base = self._checked_base(self._lease)
            reusable = self._base if self._base and self._base.id == self._lease.id else None
            if reusable and parity and not reusable.summary.has_parity:
                reusable = None
            reuse = plan_dedup(reusable) if reusable else None
        except BaseException:
            self.close()
            raise
        self._base_packs = reusable.summary.packs if reusable and reuse else ()
        self.write_handle = StoreWriteHandle(self._backend, self._lease, reuse, compress, parity)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, OSError):
            with making_room(self._listing):
                raise error

    def close(self) -> None:
        """End the draft. Unless it was committed, this removes what it wrote."""
        if self._ended:
            return
        if not self._in_doubt:
            self._end(keep=())
            return
        # The leases stay, and lead a later save to find out. Until then an object store may still
        # carry out the request, so there the draft must not look abandoned.
        self._ended = True
        if not self._backend.remote:
            draft_process.close_token(self._token)

    def commit(
        self,
        parts: Sequence[Part],
        contents: Mapping[str, Any],
        *,
        step: int | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> StoredSnapshot:
        """Make these parts the store's newest snapshot, durably. Then apply retention."""
        ended = self._ended or self._in_doubt
        step, metadata = check_commit(self._name, parts, step, metadata, ended=ended)
        parts, packs = _merge_packs(parts, self._base_packs)
        if not damaged_packs(self._backend).isdisjoint(pack.name for pack in packs):
            raise self._stale("chunks that it reuses were found damaged meanwhile")
        stored, previous = self._commit(
            parts, packs, contents, step, metadata, self.write_handle.parity
        )
        reuse = self.write_handle.reuse
        self.healing = auto_prune.heal(self._listing, has_copies=bool(reuse and reuse.has_damage))
        auto_prune.after_commit(self._listing, self._retention, stored, previous)
        return stored

    def commit_copy(self, original: StoredSnapshot, contents: Mapping[str, Any]) -> StoredSnapshot:
        """Commit the parts of another snapshot of this store, as they lie. This prunes nothing."""
        labels = original.step, original.metadata, original.summary.has_parity
        return self._commit(original.parts(), original.summary.packs, contents, *labels)[0]

    def hold(self, parts: Sequence[Part], contents: Mapping[str, Any], step: int) -> StoredSnapshot:
        """In place of a commit: a snapshot that is in no listing, and ends with this draft."""
        parts, packs = _merge_packs(parts, self._base_packs)
        shapes = tuple(part.shape() for part in parts)
        id, name = self._lease.id + 1, file_names.pack(f"{self._name}/held.tmp")
        summary = Summary(id, step, id, {}, 0, packs, shapes, has_parity=self.write_handle.parity)
        manifest = _manifest(summary, contents, parts)
        self._backend.create(name, manifest, self._scratch)
        return StoredSnapshot.of_manifest(self._backend, id, manifest, name)

    def _commit(
        self,
        parts: Sequence[Part],
        packs: tuple[Pack, ...],
        contents: Mapping[str, Any],
        step: int | None,
        metadata: dict[str, Any],
        has_parity: bool,
    ) -> tuple[StoredSnapshot, StoredSnapshot | None]:
        """Returns the new snapshot, and the latest readable one before it."""
        shapes = tuple(part.shape() for part in parts)
        written = sum(pack.size for pack in packs if pack.name.startswith(self._name))

        lease, previous = self._lease, self._base
        while True:
            id = lease.id + 1
            label, rising_since = _place_after(previous, id, step)
            lineage = previous.summary.lineage if previous else Lineage()
            lineage = self._claim.lineage_after(lineage, id) if self._claim else lineage
            summary = Summary(
                id,
                label,
                rising_since,
                metadata,
                written,
                packs,
                shapes,
                lineage=lineage,
                has_parity=has_parity,
            )
            if self._publish(id, manifest := _manifest(summary, contents, parts)):
                break
            lease = self._lease_newest(self._await_rival(id))
            previous = self._checked_base(lease)

        newest = self._listing.newest_id()
        is_revoked = self._backend.size(self._lease.name) is None
        self._end(keep=packs)
        if newest != id and newest >= self._lease.id + LEASE_COMMITS:
            raise self._stale("other saves overtook it as it was being committed")
        if is_revoked:
            raise self._stale("its draft was removed as it was being committed")
        return StoredSnapshot.of_manifest(self._backend, id, manifest), previous

    def _checked_base(self, lease: Lease) -> StoredSnapshot | None:
        base = self._listing.latest_readable(lease.id)
        if self._claim:
            self._claim.check(base, lease.id)
        return base

    def _lease_newest(self, newest: int) -> Lease:
        """A lease counts only if its snapshot is still the newest once pruners can see it."""
        while True:
            lease = Lease(newest, self._name, draft_process.revocable(draft_process.this_process()))
            self._leases.append(lease)
            self._backend.touch(lease.name)
            if (newest := self._listing.newest_id()) == lease.id:
                return lease

    def _await_rival(self, id: int) -> int:
        """The newest id, once it shows the commit that took `id`.

        S3 also refuses a conditional put while a rival's is still under way, and an NFS client's
        listing may lag. If the rival never shows, the caller tries the same id again.
        """
        self._patience -= 1
        if not self._patience:
            raise self._stale(f"{file_names.manifest(id)} is refused as taken, but is not listed")
        if (newest := self._listing.newest_id()) < id:
            time.sleep(0.2)
        return newest

    def _publish(self, id: int, manifest: bytes) -> bool:
        """The commit point. Returns False if another writer has taken the id."""
        if id > self._lease.id + LEASE_COMMITS:
            raise self._stale(f"{LEASE_COMMITS} other saves overtook it")
        self._check_lease()
        name = file_names.manifest(id)
        self._in_doubt = True
        try:
            self._backend.create(name, manifest, self._scratch, self._lease.name)
        except FileExistsError:
            # A request that is sent again, because its answer was lost, runs into itself.
            self._in_doubt = self._has_landed(name, manifest)
        except OSError:
            self._in_doubt = self._backend.remote or self._has_landed(name, manifest)
            if not self._in_doubt:
                self._check_lease()
            raise
        return self._in_doubt

    def _check_lease(self) -> None:
        if self._backend.size(self._lease.name) is None:
            raise self._stale("its draft was removed meanwhile")

    def _has_landed(self, name: str, manifest: bytes) -> bool:
        try:
            return self._backend.read(name, 0, HEADER_BYTES) == manifest[:HEADER_BYTES]
        except FileNotFoundError:
            return False

    def _end(self, keep: Sequence[Pack]) -> None:
        """Remove the other packs, then the leases. If that fails, the leases show what is left."""
        self._ended = True
        with suppress(OSError):
            if self._leases:
                folder, kept = (
                    file_names.pack(self._name),
                    {file_names.pack(pack.name) for pack in keep},
                )
                files = {f"{folder}/{name}" for name in self._backend.list(folder)}
                self._backend.delete(sorted(files - kept))
                if files.isdisjoint(kept):
                    self._backend.remove_folder(folder)
                self._backend.delete([lease.name for lease in self._leases])
        draft_process.close_token(self._token)

    def _stale(self, reason: str) -> Stale:
        return Stale(f"a save to {self._backend.locate()} must start over: {reason}")


def _manifest(summary: Summary, contents: Mapping[str, Any], parts: Sequence[Part]) -> bytes:
    sections = encode_sections(summary, contents, parts)
    return b"".join([encode_header(0, sections), *sections])


def _place_after(previous: StoredSnapshot | None, id: int, step: int | None) -> tuple[int, int]:
    """The step, by default one more than the last, and the id since which steps have risen."""
    if previous is None or previous.step is None:
        return step or 0, id
    if step is None:
        step = previous.step + 1
        check_step(step)
    rising = previous.id == id - 1 and step > previous.step
    return step, previous.summary.rising_since if rising else id


def _merge_packs(
    parts: Sequence[Part], base_packs: tuple[Pack, ...]
) -> tuple[list[Part], tuple[Pack, ...]]:
    """Renumber the parts' chunks for one list that holds just the packs in use."""
    numbers: dict[Pack, int] = {}
    merged = []
    for part in parts:
        table = _native.ChunkTable(part.chunks)
        renumbering = {}
        for old in table.usage():
            own = old - len(base_packs)
            pack = base_packs[old] if own < 0 else part.new_packs[own]
            renumbering[old] = numbers.setdefault(pack, len(numbers))
        merged.append(Part(part.sizes, table.renumbered(renumbering)))
    return merged, tuple(numbers)
