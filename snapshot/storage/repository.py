"""A store: a folder or an S3 prefix of snapshots that share unchanged chunks."""

import errno
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from snapshot.core.location import Location
from snapshot.core.validate import whole
from snapshot.errors import CorruptError, SnapshotWarning
from snapshot.storage import auto_prune, fallback, foreign_drafts, healing, rewind
from snapshot.storage.backends.base import Backend, each
from snapshot.storage.backends.by_scheme import backend_around, backend_at
from snapshot.storage.blobs import Progress
from snapshot.storage.claim import Claim
from snapshot.storage.format.labels import check_step
from snapshot.storage.format.lineage import Head, Lineage, Parent
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.prune import Pruner
from snapshot.storage.retention import Retention
from snapshot.storage.stored_snapshot import StoredSnapshot
from snapshot.storage.transaction import StoreDraft

T = TypeVar("T")
Ids = list[int]  # Inside the class, `list` is the method.
Snapshots = list[StoredSnapshot]


class Repository:
    """The stored side of a `Store`: begins drafts, and lists, opens and prunes snapshots."""

    def __init__(
        self,
        path: Location,
        retention: Retention | None = None,
        *,
        compress: bool = True,
        redundancy: bool = False,
    ) -> None:
        self._listing = SnapshotListing(backend_at(path))
        self._retention = retention or Retention()
        self._compress, self._redundancy = compress, redundancy

    def begin(self, claim: Claim | None = None) -> StoreDraft:
        """Start a save. Its commit applies retention."""
        auto_prune.before_save(self._listing)
        with foreign_drafts.making_room(self._listing):
            return StoreDraft(
                self._listing, self._retention, self._compress, claim, self._redundancy
            )

    def lineage(self) -> Lineage:
        return self._listing.lineage()

    def newest_id(self) -> int:
        return self._listing.newest_id()

    def check(self, claim: Claim) -> None:
        """Raise the `ConflictError` that a save would."""
        newest = self.newest_id()
        claim.check(self._listing.latest_readable(newest), newest)

    def history(self, abandoned: bool = False) -> Ids:
        """The ids that a listing shows, oldest first."""
        ids, lineage = self.ids(), self.lineage()
        return [id for id in ids if lineage.lists(id, abandoned)]

    def ids(self) -> Ids:
        """Oldest first."""
        return self._listing.ids()

    def is_empty(self) -> bool:
        """Whether there is no snapshot, and no sign that there ever was one."""
        return not self._listing.newest_id() and not self._listing.was_used()

    def open(self, step: int | None = None, id: int | None = None) -> StoredSnapshot:
        """The newest snapshot, or the latest with this label, or the one with this id."""
        step = check_step(step)
        if step is not None and id is not None:
            raise TypeError("give a step or an id, not both")
        with fallback.advising(lambda: fallback.newest_whole(self._listing)):
            if id is not None:
                return self.open_id(whole("id", id, least=1))
            return self._listing.open_newest() if step is None else self._listing.open_step(step)

    def open_id(self, id: int) -> StoredSnapshot:
        try:
            return self._listing.open(id)
        except FileNotFoundError:
            raise self._listing.no_snapshot(f" with id {id}") from None

    def list(self, abandoned: bool = False) -> Snapshots:
        """Oldest first. One whose manifest is damaged is left out, with a warning."""
        return self._open_all(self.history(abandoned))

    def prune(
        self, dry_run: bool = False, abandoned: bool = False, drafts: bool = False
    ) -> Snapshots:
        """Apply retention, clear leftovers, and return the snapshots that were removed."""
        pruner = Pruner(self._listing, self._retention, keep_abandoned=not abandoned)
        lineage, removed = self.lineage(), Snapshots()

        def note(ids: Ids) -> None:
            removed.extend(self._open_all(id for id in ids if lineage.lists(id, abandoned=True)))

        if dry_run:
            note(pruner.plan())
        else:
            if drafts:
                foreign_drafts.revoke(self._listing, on_trust=True)
            auto_prune.forget(self._listing.backend)
            pruner.prune(note)
        return removed

    def foreign_drafts(self) -> tuple[int, int]:
        """How many unfinished saves of other machines there are, and the bytes that they hold."""
        return foreign_drafts.held(self._listing)

    def rewind(self, target: StoredSnapshot, contents: Mapping[str, Any]) -> StoredSnapshot:
        """Make a copy of `target`'s manifest, with these contents, the newest snapshot."""
        return rewind.rewind(self._listing, target, contents)

    def fork_from(
        self, source: StoredSnapshot, contents: Mapping[str, Any], progress: Progress | None = None
    ) -> StoredSnapshot:
        """Copy a snapshot of another store into this one, which must be new."""
        if not self.is_empty():
            reason = "A fork needs a new store, and this one has had snapshots"
            raise FileExistsError(errno.EEXIST, reason, self._listing.backend.locate())
        parent = Parent(source.origin.backend.locate(), source.step or 0, source.id)
        with (
            fallback.naming_newest_whole(source),
            self.begin(Claim(Head(), parent=parent)) as draft,
        ):
            parts = draft.write_handle.write(source.streams(), progress)
            return draft.commit(parts, contents, step=source.step, metadata=source.metadata)

    def heal(self, advance: Callable[[int], None] = lambda nbytes: None) -> healing.Healing:
        """Check every chunk that is in use, and mend the bad ones of which there is a copy."""
        if not self.newest_id():
            raise self._listing.no_snapshot()
        return healing.heal(self._listing, None, advance)

    def load_newest_whole(self, load: Callable[[StoredSnapshot], T]) -> T:
        """Call `load` on the newest snapshot, and on older ones for as long as it finds damage."""
        return fallback.load_newest_whole(self._listing, load)

    def _open_all(self, ids: Iterable[int]) -> Snapshots:
        def read(id: int) -> StoredSnapshot | None:
            try:
                stored = self._listing.open(id)
                _ = stored.contents  # now, while the manifest is still there
            except FileNotFoundError:
                return None
            except CorruptError as error:
                warnings.warn(f"{error}; it is left out", SnapshotWarning, stacklevel=2)
                return None
            return stored

        return [stored for stored in each(self._listing.backend, read, ids) if stored]


def open_snapshot(path: Location, step: int | None = None) -> StoredSnapshot:
    """A single file, or a store's newest snapshot, or its latest with this label."""
    folder, name = backend_around(path)
    if name and _is_file(folder, name):
        stored = StoredSnapshot.open_file(folder, name)
        if step is not None and check_step(step) != stored.step:
            reason = f"Not a store but a single file, which does not hold step {step}"
            raise FileNotFoundError(errno.ENOENT, reason, stored.location)
        return stored
    if not folder.remote:
        os.stat(folder.locate(name))  # what is not there at all is no empty store either
    return Repository(path).open(step)


def _is_file(folder: Backend, name: str) -> bool:
    if not folder.remote:
        return folder.size(name) is not None
    # Some object stores show a prefix as an empty object, and a policy may hide it.
    try:
        return bool(folder.size(name))
    except PermissionError:
        return False
