"""`rewind` and `fork`, for `Store` and for the command line."""

from typing import Any

from snapshot.pipeline.info import SnapshotInfo, catalog_of
from snapshot.storage import Progress, Repository, StoredSnapshot


def rewind(repository: Repository, target: StoredSnapshot, reseed: int | None) -> StoredSnapshot:
    """Returns the snapshot that is the newest now."""
    if reseed is None and target.id == repository.newest_id():
        return target
    return repository.rewind(target, _contents(target, reseed))


def fork(
    source: StoredSnapshot, into: Repository, reseed: int | None, progress: Progress | None = None
) -> StoredSnapshot:
    return into.fork_from(source, _contents(source, reseed), progress)


def _contents(stored: StoredSnapshot, reseed: int | None) -> dict[str, Any]:
    """With `reseed`, each load of the copy gives the generators their new streams."""
    catalog = catalog_of(stored)
    return stored.contents if reseed is None else catalog.reseeded(reseed).to_contents()


def infos(repository: Repository, snapshots: list[StoredSnapshot]) -> list[SnapshotInfo]:
    """Each says whether it is abandoned."""
    lineage = repository.lineage()
    return [SnapshotInfo.of(stored, lineage.is_abandoned(stored.id)) for stored in snapshots]
