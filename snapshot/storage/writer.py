"""Feeds the blobs of several parts to one native writer."""

import mmap
import struct
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from snapshot import _native
from snapshot.storage.blobs import (
    CHUNK_BYTES,
    Blob,
    Progress,
    Streamed,
    Tracked,
    as_bytes,
    blob_size,
    is_streamed,
)
from snapshot.storage.format.manifest import ENTRY_BYTES, Pack, Part

_SCRATCH_BYTES = 64 * CHUNK_BYTES


@dataclass(frozen=True)
class PartLayout:
    """The parts that a writer has taken in, less the places of their chunks."""

    sizes: list[list[int]]
    runs: list[int]
    """For each run of blobs that the writer was given, the number of its part."""

    def parts(
        self, entries: bytes, run_lengths: list[int], draft: str, new_packs: tuple[Pack, ...] = ()
    ) -> list[Part]:
        """From what the writer's `finish` returns."""
        counts = [0] * len(self.sizes)
        for part, length in zip(self.runs, run_lengths, strict=True):
            counts[part] += length
        parts, start = [], 0
        for sizes, count in zip(self.sizes, counts, strict=True):
            end = start + count * ENTRY_BYTES
            packed = struct.pack(f"<{len(sizes)}Q", *sizes)
            parts.append(Part(packed, entries[start:end], new_packs, draft))
            start = end
        return parts


def measure(parts: Sequence[Sequence[Blob]]) -> list[list[int]]:
    return [[blob_size(blob) for blob in blobs] for blobs in parts]


def feed(
    writer: _native.Writer,
    parts: Sequence[Sequence[Blob]],
    sizes: list[list[int]],
    progress: Progress | None,
) -> PartLayout:
    """Give the writer every blob. None of them is needed once this returns."""
    feeder = _Feeder(writer, progress)
    for number, blobs in enumerate(parts):
        feeder.start_run(number)
        for blob, size in zip(blobs, sizes[number], strict=True):
            feeder.add(blob, size)
    feeder.flush()
    return PartLayout(sizes, feeder.parts_of_runs)


class _Feeder:
    """Gathers blobs into as few native calls as it can, since each call starts threads."""

    def __init__(self, writer: _native.Writer, progress: Progress | None) -> None:
        self.parts_of_runs: list[int] = []
        self._writer = writer
        self._progress = progress
        self._runs: list[tuple[int, list[Any]]] = []
        self._scratch: memoryview | None = None
        self._scratch_used = 0

    def start_run(self, part: int) -> None:
        self._runs.append((part, []))

    def add(self, blob: Blob, size: int) -> None:
        if isinstance(blob, Tracked):
            self._add_tracked(blob)
        elif is_streamed(blob):
            self._add_streamed(blob, size)
        else:
            self._append(as_bytes(blob))

    def flush(self) -> None:
        runs, self._runs = self._runs, []
        self._writer.add([run for _, run in runs], self._progress)
        self.parts_of_runs += [part for part, _ in runs]
        self._scratch_used = 0
        if runs:
            self.start_run(runs[-1][0])
        if self._progress:
            self._progress()

    def _append(self, item: object) -> None:
        self._runs[-1][1].append(item)

    def _add_tracked(self, blob: Tracked) -> None:
        item = (as_bytes(blob.data), blob.key, as_bytes(blob.stamps))
        if blob.hold is nullcontext:
            self._append(item)
            return
        self.flush()  # so that others are kept out for this blob alone
        with blob.hold():
            self._append(item)
            self.flush()

    def _add_streamed(self, blob: Streamed, size: int) -> None:
        """Copy through scratch memory, cut so that the chunks are those a buffer would make."""
        pieces = _checked_pieces(blob, size, self._progress)
        piece = memoryview(b"")
        for start in range(0, size, _SCRATCH_BYTES):
            room = self._room(min(size - start, _SCRATCH_BYTES))
            self._append(room)
            while room:
                piece = piece or next(pieces)
                count = min(len(piece), len(room))
                room[:count] = piece[:count]
                room, piece = room[count:], piece[count:]
        next(pieces, None)  # lets the stream end, and fail if it has more

    def _room(self, size: int) -> memoryview:
        if self._scratch is None:
            self._scratch = memoryview(mmap.mmap(-1, _SCRATCH_BYTES, flags=mmap.MAP_PRIVATE))
        if self._scratch_used + size > _SCRATCH_BYTES:
            self.flush()
        self._scratch_used += size
        return self._scratch[self._scratch_used - size : self._scratch_used]


def _checked_pieces(blob: Streamed, size: int, progress: Progress | None) -> Iterator[memoryview]:
    seen = 0
    for piece in map(as_bytes, blob.pieces()):
        seen += len(piece)
        if seen > size:
            break
        if piece:
            yield piece
        if progress:
            progress()
    if seen != size:
        more = "more" if seen > size else f"{seen:,}"
        raise ValueError(f"a streamed blob promised {size:,} bytes and gave {more}")
