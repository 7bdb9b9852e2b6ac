"""Writes a node for the second time in one save: only the chunks that have changed since."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from snapshot import _native
from snapshot.storage import Blob, Part, Progress, StoreWriteHandle, WriteHandle
from snapshot.storage.backends.base import Backend, thread_count
from snapshot.storage.dedup import DedupPlan
from snapshot.storage.writer import feed, measure


@dataclass(frozen=True)
class _EarlierChunks(DedupPlan):
    """Takes the place of the draft's plan, which the earlier part has already followed."""

    chunks: bytes = b""

    def index(self, backend: Backend) -> _native.ChunkIndex:
        return _native.ChunkTable(self.chunks).index({})


def write_part(
    handle: WriteHandle, blobs: Sequence[Blob], earlier: Part | None, progress: Progress
) -> Part:
    """`earlier` is the part of this draft that the new one replaces, if there is one."""
    if earlier is None:
        return handle.write([blobs], progress)[0]
    if isinstance(handle, StoreWriteHandle):
        pack_count = (handle.reuse.pack_count if handle.reuse else 0) + len(earlier.new_packs)
        reuse = _EarlierChunks(0, pack_count, (), chunks=earlier.chunks)
        (part,) = replace(handle, reuse=reuse).write([blobs], progress)
        return replace(part, new_packs=earlier.new_packs + part.new_packs)
    writer = _native.Writer(
        _native.Sink.shared_file(handle.path, handle.sole_writer is None),
        _native.ChunkTable(earlier.chunks).index({}),
        threads=thread_count(),
        compress=handle.compress,
        staged=False,
        first_pack=0,
    )
    layout = feed(writer, [blobs], measure([blobs]), progress)
    return layout.parts(writer.finish(progress)[0], handle.path)[0]
