"""Reads the blobs of one part, in any process."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

from snapshot import _native
from snapshot.storage.blobs import ALIGNMENT, CHUNK_BYTES, Buffer, Progress, as_bytes
from snapshot.storage.damage import SnapshotFile
from snapshot.storage.format.manifest import Pack, Part

T = TypeVar("T")

_HUGE_PAGE = 2 << 20
_ARENA_BYTES = 4 * _HUGE_PAGE
"""Blobs smaller than a huge page share mappings of this size, which go with their last blob."""
_PIECE_BYTES = 64 * CHUNK_BYTES


@dataclass(frozen=True)
class PartReader:
    """Every read is verified, and touches only the chunks that it needs."""

    origin: SnapshotFile
    part: Part
    packs: tuple[Pack, ...]
    parsed: _native.ChunkTable | None = field(default=None, compare=False, repr=False)
    """`part.chunks`, if the caller has parsed them already."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.origin, self.part, self.packs)

    def reachable(self) -> bool:
        """Whether this process can read the snapshot where the one that opened it did."""
        return self.origin.reachable()

    @cached_property
    def sizes(self) -> Sequence[int]:
        return self.part.blob_sizes()

    def read(self, indices: Sequence[int], progress: Progress | None = None) -> list[memoryview]:
        """The blobs, in private, writable memory aligned to 64 bytes."""
        starts = [self._start(index) for index in indices]
        views = _allocate([self.sizes[index] for index in indices])
        self._fill(list(zip(starts, views, strict=True)), progress, are_zeroed=True)
        return views

    def read_bytes(self, index: int, progress: Progress | None = None) -> bytes:
        start = self._start(index)
        size = self.sizes[index]
        return self._read(lambda source: source.read_bytes(self._table, start, size, progress))

    def read_into(
        self, index: int, target: Buffer, offset: int = 0, progress: Progress | None = None
    ) -> None:
        """Fill `target` with the blob's bytes from `offset` on."""
        start, view = self._start(index), as_bytes(target)
        if not 0 <= offset <= self.sizes[index] - len(view):
            raise ValueError(
                f"blob {index} has {self.sizes[index]:,} bytes, not {len(view):,} from {offset:,}"
            )
        self._fill([(start + offset, view)], progress)

    def streams(self) -> list["StoredBlob"]:
        """The blobs in a form that a write handle can write, for copying in bounded memory."""
        return [StoredBlob(self, index, size) for index, size in enumerate(self.sizes)]

    def _fill(
        self,
        targets: list[tuple[int, memoryview]],
        progress: Progress | None,
        are_zeroed: bool = False,
    ) -> None:
        self._read(lambda source: source.read(self._table, targets, are_zeroed, progress))
        if progress:
            progress()

    def _read(self, operation: Callable[[_native.Source], T]) -> T:
        with self.origin.explaining():
            table = self._table
        return self.origin.read(self.packs, table, self._source, operation)

    def _start(self, index: int) -> int:
        if not 0 <= index < len(self.sizes):
            raise IndexError(f"there is no blob {index} in a part of {len(self.sizes)}")
        return self._starts[index]

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate(self.sizes, initial=0))

    @cached_property
    def _table(self) -> _native.ChunkTable:
        return _native.ChunkTable(self.part.chunks) if self.parsed is None else self.parsed

    @cached_property
    def _source(self) -> _native.Source:
        return self.origin.source(self.packs)


@dataclass(frozen=True)
class StoredBlob:
    """A blob of one snapshot, as input to the save of another."""

    reader: PartReader
    index: int
    nbytes: int

    def pieces(self) -> Iterator[memoryview]:
        scratch = memoryview(bytearray(min(self.nbytes, _PIECE_BYTES)))
        for offset in range(0, self.nbytes, _PIECE_BYTES):
            piece = scratch[: self.nbytes - offset]
            self.reader.read_into(self.index, piece, offset)
            yield piece


def _allocate(sizes: Sequence[int]) -> list[memoryview]:
    padded = [_round_up(size, ALIGNMENT) for size in sizes]
    small_left = sum(size for size in padded if size < _HUGE_PAGE)
    arena = _map(min(small_left, _ARENA_BYTES))
    views = []
    for size, room in zip(sizes, padded, strict=True):
        if room >= _HUGE_PAGE:
            views.append(_map(size))
            continue
        if room > len(arena):
            arena = _map(min(small_left, _ARENA_BYTES))
        views.append(arena[:size])
        arena = arena[room:]
        small_left -= room
    return views


def _map(size: int) -> memoryview:
    """Fresh memory. In huge pages where it can be: faulting in small ones costs twice as much."""
    huge = size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE")
    try:
        # Linux aligns a mapping to huge pages if its length is a multiple of them.
        length = _round_up(size, _HUGE_PAGE) if huge else max(size, 1)
        memory = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate {size:,} bytes to read a snapshot into") from error
    if huge:
        with suppress(OSError):  # a kernel built without them
            memory.madvise(mmap.MADV_HUGEPAGE, 0, size - size % _HUGE_PAGE)
    return memoryview(memory)[:size]


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
