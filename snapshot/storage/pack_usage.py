"""What a pruner knows of a store's snapshots."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from snapshot.errors import CorruptError
from snapshot.storage.backends.base import each
from snapshot.storage.errors import NewerFormat
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.retention import RetentionEntry
from snapshot.storage.stored_snapshot import StoredSnapshot


@dataclass
class PackUsage:
    """The snapshots of a store, and how many of them use each pack."""

    entries: dict[int, RetentionEntry] = field(default_factory=dict)
    """By id, oldest first."""
    unreadable: set[int] = field(default_factory=set)
    users: Counter[str] = field(default_factory=Counter)
    """For each pack in use, how many of the entries name it."""

    def add(self, entry: RetentionEntry) -> None:
        self.entries[entry.id] = entry
        self.users.update(entry.packs.keys())

    def remove(self, ids: list[int]) -> set[str]:
        """Returns the packs that only these used."""
        self.unreadable.difference_update(ids)
        named = [name for id in ids if id in self.entries for name in self.entries.pop(id).packs]
        self.users.subtract(named)
        unused = {name for name in named if not self.users[name]}
        for name in unused:
            del self.users[name]
        return unused

    def refreshed(self, listing: SnapshotListing) -> Self:
        """List the store, and read the manifests that are not known yet."""
        fresh, ids = type(self)(), listing.ids()

        def read(id: int) -> RetentionEntry | None:
            try:
                if id in self.entries:
                    return self.entries[id]
                stored = listing.open(id)
                if id == ids[-1]:  # it may be the only one to stay, so its summary is not enough
                    _ = stored.contents, stored.chunk_table()
                return entry_of(stored)
            except NewerFormat:
                raise
            except CorruptError:
                fresh.unreadable.add(id)
            except FileNotFoundError:
                pass  # another pruner was quicker
            return None

        for entry in filter(None, each(listing.backend, read, ids)):
            fresh.add(entry)
        return fresh


def entry_of(stored: StoredSnapshot) -> RetentionEntry:
    packs = {pack.name: pack.size for pack in stored.summary.packs}
    size, lineage = stored.header.file_bytes, stored.summary.lineage
    return RetentionEntry(stored.id, stored.step, stored.metadata, size, packs, lineage)
