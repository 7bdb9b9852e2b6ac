"""Writes parts into a store's draft, from any process."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from snapshot import _native
from snapshot.storage import signatures
from snapshot.storage.backends.base import Backend, thread_count
from snapshot.storage.blobs import CHUNK_BYTES, Blob, Progress
from snapshot.storage.dedup import DedupPlan
from snapshot.storage.errors import Stale
from snapshot.storage.format import file_names
from snapshot.storage.format.manifest import Pack, Part
from snapshot.storage.leases import Lease
from snapshot.storage.writer import feed, measure

_PACKS_A_LANE = 8
"""Space comes back a pack at a time, so a ring buffer in one pack would double its store."""
_LEAST_PACK_BYTES = 2 << 20
_LEAST_LANE_BYTES = 64 << 20
"""A lane is a series of packs. Each is written by a thread of its own."""


@dataclass(frozen=True)
class StoreWriteHandle:
    """Lets any process that can reach the store add parts to a draft."""

    backend: Backend
    lease: Lease
    reuse: DedupPlan | None
    compress: bool
    parity: bool = False

    def reachable(self) -> bool:
        """Whether this process sees this very draft, and may write to it."""
        return self.backend.can_write(
            self.lease.name, file_names.pack(f"{self.lease.draft}/probe.tmp")
        )

    def write(
        self, parts: Sequence[Sequence[Blob]], progress: Progress | None = None
    ) -> list[Part]:
        """Write the chunks that the newest snapshot lacks. They are durable on return."""
        return Staged(self, parts).write_parts(parts, progress)

    def write_part(self, blobs: Sequence[Blob], earlier: Part | None, progress: Progress) -> Part:
        """`earlier` is the part of this draft that the new one replaces. Its chunks are reused."""
        return Staged(self, [blobs], earlier=earlier).write_parts([blobs], progress)[0]

    def stage(self, parts: Sequence[Sequence[Blob]], progress: Progress | None = None) -> "Staged":
        """Copy the chunks that the newest snapshot lacks. The blobs may then change."""
        staged = Staged(self, parts, background=True)
        staged.take(parts, progress)
        return staged

    def open(self) -> "Staged | None":
        """A write whose parts are not known yet. An upload gains nothing by starting early."""
        return None if self.backend.remote else Staged(self, None)


class Staged:
    """One write to a draft. The parts that it has taken are durable only after `write`."""

    def __init__(
        self,
        write_handle: StoreWriteHandle,
        expected: Sequence[Sequence[Blob]] | None,
        *,
        background: bool = False,
        earlier: Part | None = None,
    ) -> None:
        self._write_handle = write_handle
        self._progress: Progress | None = None
        self._stem = f"{write_handle.lease.draft}/{secrets.token_hex(8)}"
        self._sink = ExitStack()
        self._sizes = None if expected is None else measure(expected)
        threads = thread_count()
        sizes = [[threads * _LEAST_LANE_BYTES]] if self._sizes is None else self._sizes
        total = sum(map(sum, sizes))
        lanes = min(total // _LEAST_LANE_BYTES + 1, threads)
        pack_bytes = max(total // (_PACKS_A_LANE * lanes), _LEAST_PACK_BYTES)
        most_chunks = None if expected is None else total // CHUNK_BYTES + sum(map(len, sizes))
        reuse, backend = write_handle.reuse, write_handle.backend
        self._earlier_packs = earlier.new_packs if earlier else ()
        with self._cleaning_up():
            index = reuse.index(backend, most_chunks) if reuse and not earlier else None
            sink = backend.sink(file_names.pack(self._stem), pack_bytes, lanes, self._report)
            self.writer = _native.Writer(
                self._sink.enter_context(sink),
                _native.ChunkIndex(earlier.chunks, {}) if earlier else index,
                threads=threads,
                signatures=signatures.of_store(backend, write_handle.lease.id),
                compress=write_handle.compress,
                parity=write_handle.parity,
                staged=background,
                first_pack=(reuse.pack_count if reuse else 0) + len(self._earlier_packs),
            )

    def take(self, parts: Sequence[Sequence[Blob]], progress: Progress | None) -> None:
        """The parts that were expected, if any were. Their blobs are free on return."""
        self._progress = progress
        with self._cleaning_up():
            self._layout = feed(self.writer, parts, self._sizes or measure(parts), progress)

    def write_parts(self, parts: Sequence[Sequence[Blob]], progress: Progress | None) -> list[Part]:
        self.take(parts, progress)
        return self.write(progress)

    def write(self, progress: Progress | None = None) -> list[Part]:
        """Make the parts durable, and give their memory back for the next save. Once only."""
        self._progress = progress
        with self._cleaning_up():
            with self._sink:
                entries, runs, sizes = self.writer.finish(progress)
            self._check_draft()
        packs = tuple(Pack(f"{self._stem}-{n}.pack", size) for n, size in enumerate(sizes))
        return self._layout.parts(
            entries, runs, self._write_handle.lease.draft, self._earlier_packs + packs
        )

    def _report(self) -> None:
        if self._progress:
            self._progress()

    def _check_draft(self) -> None:
        backend = self._write_handle.backend
        if backend.size(self._write_handle.lease.name) is None:
            raise Stale(f"the save to {backend.locate()} that this belongs to has ended")

    @contextmanager
    def _cleaning_up(self) -> Iterator[None]:
        """On failure remove this write's packs: its draft may be over, and past doing so."""
        try:
            yield
        except BaseException as error:
            self._sink.__exit__(type(error), error, error.__traceback__)
            backend = self._write_handle.backend
            folder, _, prefix = file_names.pack(self._stem).rpartition("/")
            with suppress(OSError):
                own = [name for name in backend.list(folder) if name.startswith(prefix)]
                backend.delete([f"{folder}/{name}" for name in own])
            if isinstance(error, FileNotFoundError):
                self._check_draft()
            raise
