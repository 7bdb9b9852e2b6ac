"""Finds a store's snapshots by listing, at a cost that hardly grows with their number."""

import errno
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from snapshot.errors import CorruptError
from snapshot.storage.backends.base import Backend, each
from snapshot.storage.errors import NewerFormat
from snapshot.storage.format import file_names
from snapshot.storage.format.lineage import Lineage
from snapshot.storage.stored_snapshot import StoredSnapshot


@dataclass(frozen=True)
class SnapshotListing:
    """Finds and opens the manifests of one store."""

    backend: Backend

    def newest_id(self) -> int:
        """An id that was the highest at some moment of this call, or 0 if there was none.

        A listing of one shard is atomic, but a newer shard may fill and this one be pruned between
        two listings. So the shards above must be seen to be empty afterwards too.
        """
        shards = self._shards()
        while True:
            newest = next(self._descending(shards), 0)
            shards = self._shards()
            if not any(
                self._ids_in(shard) for shard in shards if shard > newest // file_names.SHARD
            ):
                return newest

    def ids(self) -> list[int]:
        """Oldest first."""
        return [id for ids in each(self.backend, self._ids_in, self._shards()) for id in ids]

    def down_from(self, newest: int) -> Iterator[int]:
        """`newest` and the ids below it, which are listed only if they are asked for."""
        if newest:
            yield newest
            yield from (id for id in self._descending(self._shards()) if id < newest)

    def latest_readable(self, newest: int) -> StoredSnapshot | None:
        for id in self.down_from(newest):
            try:
                return self.open(id)
            except NewerFormat:
                raise
            except (CorruptError, FileNotFoundError):
                continue
        return None

    def lineage(self) -> Lineage:
        """That of the newest snapshot that can be read."""
        newest = self.newest_id()
        while (latest := self.latest_readable(newest)) is None or latest.id != newest:
            if newest == (newest := self.newest_id()):  # Otherwise it has just been pruned.
                break
        return latest.summary.lineage if latest else Lineage()

    def history_from(self, newest: int) -> Iterator[int]:
        """As `down_from`, less the abandoned snapshots."""
        lineage = None
        for id in self.down_from(newest):
            if id != newest:
                lineage = lineage or self.lineage()
            if lineage is None or not lineage.is_abandoned(id):
                yield id

    def was_used(self) -> bool:
        """Whether anything but the manifests shows that a snapshot was once committed."""
        drafts = filter(file_names.DRAFT_NAME.fullmatch, self.backend.list(file_names.PACKS))
        return (
            any(file_names.first_id(d) > 1 for d in drafts)
            or self.backend.size(file_names.USED) is not None
        )

    def open(self, id: int) -> StoredSnapshot:
        return StoredSnapshot.open_manifest(self.backend, id)

    def open_newest(self) -> StoredSnapshot:
        missing = None
        while (id := self.newest_id()) and id != missing:
            try:
                return replace(self.open(id), is_newest=True)
            except FileNotFoundError:  # pruned, so there is a newer one by now
                missing = id
        raise self.lost_manifest(id) if id else self.no_snapshot()

    def open_step(self, step: int) -> StoredSnapshot:
        """The latest snapshot with this label that is not abandoned."""
        try:
            found = self._bisect(step, self.lineage())
        except (CorruptError, FileNotFoundError):
            found = self._scan(step)
        if found is None:
            raise self.no_snapshot(f" with step {step}")
        return found

    def no_snapshot(self, which: str = "") -> Exception:
        location = self.backend.locate()
        if not self.newest_id() and self.was_used():
            return CorruptError(
                f"{location} is damaged: it has held snapshots, but every manifest under "
                f"{file_names.MANIFESTS}/ is missing. To start over, move it away."
            )
        return FileNotFoundError(errno.ENOENT, f"No snapshot{which} in this store", location)

    def lost_manifest(self, id: int) -> CorruptError:
        location = self.backend.locate()
        return CorruptError(
            f"snapshot {id} of {location} is damaged: {file_names.manifest(id)} is missing"
        )

    def _bisect(self, step: int, lineage: Lineage) -> StoredSnapshot | None:
        """Search each stretch of rising steps, the latest first."""
        shards, ids_in = self._shards(), cache(self._ids_in)

        def at_most(limit: int) -> int:
            lower = (shard for shard in reversed(shards) if shard <= limit // file_names.SHARD)
            return next((i for s in lower for i in reversed(ids_in(s)) if i <= limit), 0)

        high = self.newest_id()
        while high := at_most(high):
            stored = self.open(high)
            low = first = min(stored.summary.rising_since, high)
            while stored.step != step and low <= high:
                middle = (low + high) // 2
                if (id := at_most(middle)) >= max(low, 1):
                    stored = self.open(id)
                if id < max(low, 1) or (stored.step or 0) < step:
                    low = middle + 1
                else:
                    high = id - 1
            if stored.step == step and not lineage.is_abandoned(stored.id):
                return stored
            high = first - 1
        return None

    def _scan(self, step: int) -> StoredSnapshot | None:
        """The slow way, past manifests that are damaged or have just been pruned."""
        damage = None
        for id in self.history_from(self.newest_id()):
            try:
                if (stored := self.open(id)).step == step:
                    return stored
            except FileNotFoundError:
                continue
            except NewerFormat:
                raise
            except CorruptError as error:
                damage = damage or error
        if damage:
            raise CorruptError(f"no readable snapshot has step {step}, and {damage}")
        return None

    def _descending(self, shards: list[int]) -> Iterator[int]:
        for shard in reversed(shards):
            yield from reversed(self._ids_in(shard))

    def _shards(self) -> list[int]:
        listed = self.backend.list(file_names.MANIFESTS)
        return sorted(map(int, filter(file_names.SHARD_NAME.fullmatch, listed)))

    def _ids_in(self, shard: int) -> list[int]:
        listed = filter(
            file_names.MANIFEST_NAME.fullmatch, self.backend.list(file_names.shard(shard))
        )
        ids = (int(name[:12]) for name in listed)
        return sorted(id for id in ids if id and id // file_names.SHARD == shard)
