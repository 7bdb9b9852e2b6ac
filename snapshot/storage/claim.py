"""One run to a store: on top of what a loop may commit, and what its commit does to the history."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Self

from snapshot.errors import ConflictError
from snapshot.storage.format.lineage import Head, Lineage, Parent, Rewind
from snapshot.storage.format.manifest import Summary
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.stored_snapshot import StoredSnapshot


@dataclass(frozen=True)
class Claim:
    """What a loop, a rewind or a fork asks of its commits. A plain save has none.

    It needs no lock: each attempt to take an id is checked against the manifest just before it.
    """

    known: Head | None
    """The head that the loop started from. `None` commits on top of any."""
    onto: Summary | None = None
    """The older snapshot that the first commit goes on from."""
    is_copy: bool = False
    parent: Parent | None = None
    writer: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def from_snapshot(cls, stored: StoredSnapshot) -> Self:
        """For a loop that goes on from a snapshot which has just been opened."""
        listing = SnapshotListing(stored.origin.backend)
        if stored.is_newest or stored.id >= listing.newest_id():
            return cls(stored.summary.lineage.head)
        return cls(listing.lineage().head, onto=stored.summary)

    def check(self, previous: StoredSnapshot | None, newest: int) -> None:
        """`previous` is the latest snapshot that can be read, and `newest` the highest id."""
        if previous is None or (known := self.known) is None:
            return
        head = previous.summary.lineage.head
        if head.writer in ("", self.writer):
            return
        # An older head shows again when the manifests after it are damaged or lost.
        if (head.writer == known.writer and head.id <= known.id) or head.id < known.id <= newest:
            return
        raise ConflictError(
            f"another run has saved to {previous.origin.backend.locate()} or rewound it: its "
            f"newest snapshot is now step {previous.step} (id {previous.id}, made "
            f"{previous.created:%Y-%m-%d %H:%M:%S} UTC). This run has saved and deleted nothing "
            "since. Give each run a store of its own, or start this one again to resume from there"
        )

    def lineage_after(self, previous: Lineage, id: int) -> Lineage:
        if self.onto is not None and previous.head.writer != self.writer:
            rewind = Rewind(id, self.onto.id, self.is_copy)
            previous = replace(previous, rewinds=(*self.onto.lineage.rewinds, rewind))
        return replace(previous, head=Head(self.writer, id), parent=self.parent or previous.parent)
