"""Sends a script's stores to scratch folders while `snapshot rehearse` runs it."""

import functools
import os
from pathlib import Path

from snapshot.core.location import split_url
from snapshot.core.rehearsal_folder import VARIABLE, Deed, RehearsalFolder, RunPlan
from snapshot.errors import SnapshotError


@functools.cache
def under_way() -> tuple[RehearsalFolder, RunPlan] | None:
    """The rehearsal that this process is a part of."""
    if not (path := os.environ.get(VARIABLE)):
        return None
    folder = RehearsalFolder(Path(path))
    try:
        return folder, folder.read_plan()
    except FileNotFoundError:
        raise SnapshotError(
            f"this process is part of a rehearsal, and cannot see its folder {path}: "
            "set TMPDIR to a folder that all nodes share"
        ) from None


os.register_at_fork(after_in_child=under_way.cache_clear)


def of_store(place: str) -> str:
    """Where a `Store` of this resolved path or URL keeps its snapshots."""
    if not (rehearsal := under_way()):
        return place
    folder, plan = rehearsal
    if (scratch := folder.scratch(place)) in plan.sources:
        return place
    folder.note(Deed.OPENED, scratch)
    return scratch


def of_snapshot(place: str, *, to_write: bool = False) -> str:
    """For what may be a store or a single file. A local file outside the stores stays real."""
    if not (rehearsal := under_way()):
        return place
    folder, plan = rehearsal
    if (scratch := folder.scratch(place)) in plan.sources and not to_write:
        return place
    folder.catch_up()
    stores = [*folder.places[Deed.OPENED], *plan.sources]
    is_in_a_store = any(map(Path(scratch).is_relative_to, stores))
    if not (is_in_a_store or split_url(place)[0] or os.path.isdir(place)):
        return place
    if to_write:
        os.makedirs(os.path.dirname(scratch), exist_ok=True)
    return scratch


def check_writable(place: str) -> None:
    if (rehearsal := under_way()) and not rehearsal[0].holds(place):
        raise SnapshotError(
            f"the script needs a snapshot in {place} to start, and also writes there, which a "
            "rehearsal never does: let it begin with an empty store, as load_or does"
        )
