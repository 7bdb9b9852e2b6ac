"""Says what damage means to a user: which values of which snapshots it has harmed."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

from snapshot import inspection
from snapshot.core import paths
from snapshot.core.amounts import counted, first_few
from snapshot.core.catalog import Node
from snapshot.errors import ROOT, CorruptError
from snapshot.inspection.checking import root_alone
from snapshot.pipeline.info import catalog_of
from snapshot.storage import Part, StoredSnapshot, Vanished
from snapshot.storage.chunks import PATCH, Chunk, chunks_of
from snapshot.storage.healing import Healing
from snapshot.stream_format import stream

_MOST_LISTED = 5


@dataclass(frozen=True)
class Harm:
    """The damage to one snapshot."""

    id: int
    step: int | None
    """None if its manifest is damaged."""
    paths: tuple[str, ...]
    """The values that cannot be loaded. The empty path means all of them."""


@dataclass(frozen=True)
class RepairReport:
    """What `Store.repair` found. Both lists are empty for a store that was whole."""

    healed: tuple[Harm, ...]
    lost: tuple[Harm, ...]
    """What has no good copy in the store. `select=` still loads any value that holds none of it."""

    def __str__(self) -> str:
        lines = []
        if healed := self.healed:
            lines.append(f"Healed {_listed(healed)} in {_steps(healed)}.")
        if partly := [harm for harm in self.lost if "" not in harm.paths]:
            lines.append(
                f"No good copy is left of {_listed(partly)} in {_steps(partly)}. There, select= "
                "still loads each value that holds none of these."
            )
        if wholly := [harm for harm in self.lost if "" in harm.paths]:
            lines.append(f"Nothing can be loaded of {_steps(wholly)}.")
        return "\n".join(lines) or "Every snapshot is whole."


def _listed(harms: Collection[Harm]) -> str:
    paths = dict.fromkeys(path or ROOT for harm in harms for path in harm.paths)
    return first_few(paths, _MOST_LISTED)


def _steps(harms: Collection[Harm]) -> str:
    names = [f"id {harm.id}" if harm.step is None else f"step {harm.step}" for harm in harms]
    return f"{counted(len(harms), 'snapshot')} ({first_few(names, _MOST_LISTED)})"


def report(outcome: Healing) -> RepairReport:
    lost = [Harm(id, None, ("",)) for id in outcome.unreadable]
    lost += _harms(outcome.users, outcome.lost)
    ruined = {harm.id for harm in lost if "" in harm.paths}
    healed = _harms([each for each in outcome.users if each.id not in ruined], outcome.healed)
    return RepairReport(tuple(healed), tuple(sorted(lost, key=lambda harm: harm.id)))


def _harms(snapshots: list[StoredSnapshot], bad: set[Chunk]) -> Iterator[Harm]:
    for stored in snapshots if bad else ():
        try:
            stored = replace(stored)  # Its tables are then let go of again.
            parts = stored.parts()
            found = [
                path
                for node in catalog_of(stored).nodes
                if node.part is not None
                for path in _paths(stored, node, _blobs(stored, parts[node.part], bad))
            ]
        except Vanished:
            continue
        if found:
            yield Harm(stored.id, stored.step, tuple(dict.fromkeys(found)))


def _blobs(stored: StoredSnapshot, part: Part, bad: set[Chunk]) -> set[int]:
    ends, start, found = list(accumulate(part.blob_sizes())), 0, set[int]()
    for chunk in chunks_of(stored.summary.packs, part.chunks):
        start -= chunk.length if chunk.codec == PATCH else 0
        if chunk in bad:
            last = bisect_right(ends, start + chunk.length - 1)
            found.update(range(bisect_right(ends, start), last + 1))
        start += chunk.length
    return found


def _paths(stored: StoredSnapshot, node: Node, blobs: set[int]) -> list[str]:
    """The node's own path, if its stream is harmed."""
    if not blobs or (part := node.part) is None:
        return []
    if not blobs.isdisjoint((stream.STREAM_BLOB, stream.TABLE_BLOB)):
        return [node.path]
    found, named = [], set()
    with suppress(CorruptError):
        root = root_alone(node.header, stored.reader(part), len(node.links))
        for trail, value in inspection.walk(inspection.LazyPath(), root):
            if harmed := blobs.intersection(_blobs_of(value.contents)):
                named |= harmed
                found.append(paths.join(node.path, str(trail)))
    return found if named == blobs else [*found, f"{node.path}[<unnamed data>]"]


def _blobs_of(contents: object) -> Iterator[int]:
    if isinstance(contents, inspection.Large):
        yield contents.part.blob(contents.blob)
    elif isinstance(contents, inspection.Layout):
        if contents.view is not None:
            yield contents.part.blob(contents.part.table.place(contents.view)[0])
        inner = [*contents.chunks, *(shard for _, shard in contents.shards)]
        for each in [*inner, *(contents.row or ())[:1]]:
            yield from _blobs_of(each)
