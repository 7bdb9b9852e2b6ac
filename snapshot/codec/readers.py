"""Where the decoder gets its blobs from."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from snapshot.codec.memory.layout import Table
from snapshot.codec.memory.views import address_of, private_bytes
from snapshot.storage import ALIGNMENT, Blob, Buffer, Progress, blob_pieces, blob_size
from snapshot.storage.blobs import Reader
from snapshot.stream_format import stream

_SMALL_BYTES = 1 << 16
_SPILL_BYTES = 16 << 20


class MemoryReader:
    """A reader over a copy of some blobs, which Ray pickles as one buffer, out of band."""

    def __init__(self, blobs: Sequence[Blob], spill: bool = False) -> None:
        self.sizes = [blob_size(blob) for blob in blobs]
        self._starts = _aligned_starts(self.sizes)
        # Zeros, so that the gaps between blobs hold nothing of the process's earlier memory.
        size = self._starts[-1]
        self._data = _in_a_file(size) if spill and size > _SPILL_BYTES else np.zeros(size, np.uint8)
        target = self._data.data
        for blob, at in zip(blobs, self._starts, strict=False):
            for piece in blob_pieces(blob):
                target[at : at + len(piece)] = piece
                at += len(piece)

    def blob(self, index: int) -> memoryview:
        """Borrowed, and not to be written to."""
        start = self._starts[index]
        return self._data.data[start : start + self.sizes[index]]

    def read(self, indices: Sequence[int], progress: Progress | None = None) -> list[memoryview]:
        # Small blobs share one allocation. A large one has its own, so that it can be freed.
        sizes = [self.sizes[index] for index in indices]
        starts = _aligned_starts([size if size < _SMALL_BYTES else 0 for size in sizes])
        pool = allocate(starts[-1])
        copies = []
        for index, size, start in zip(indices, sizes, starts, strict=False):
            copy = pool[start : start + size] if size < _SMALL_BYTES else allocate(size)
            copy[:] = self.blob(index)
            copies.append(copy)
        return copies

    def read_bytes(self, index: int, progress: Progress | None = None) -> bytes:
        return bytes(self.blob(index))

    def read_into(
        self, index: int, target: Buffer, offset: int = 0, progress: Progress | None = None
    ) -> None:
        view = memoryview(target).cast("B")
        view[:] = self.blob(index)[offset : offset + len(view)]


def _in_a_file(size: int) -> np.ndarray:
    """Zeros in a file without a name, which goes when the array does, or the process."""
    with tempfile.TemporaryFile() as file:
        # Written out, so that a full disk raises here and not as a signal at the first write.
        for start in range(0, size, _SPILL_BYTES):
            file.write(bytes(min(_SPILL_BYTES, size - start)))
        file.flush()
        return np.memmap(file, np.uint8, "r+", shape=size)


class Blobs:
    """The blobs of a stream that is being decoded."""

    def __init__(self, reader: Reader, progress: Progress | None) -> None:
        self._reader = reader
        self._progress = progress
        self.table = Table.unpack(self.read_bytes(stream.TABLE_BLOB))
        eager = self.table.eager
        self._read: dict[int, Any] = dict(zip(eager, reader.read(eager, progress), strict=True))

    def size(self, index: int) -> int:
        return self._reader.sizes[index]

    def is_read(self, index: int) -> bool:
        return index in self._read

    def buffer(self, index: int) -> Buffer:
        if index not in self._read:
            (self._read[index],) = self._reader.read([index], self._progress)
        return self._read[index]

    def array(self, index: int) -> np.ndarray:
        data = self.buffer(index)
        if type(data) is not np.ndarray:
            data = self._read[index] = private_bytes(data)
        return data

    def move(self, index: int, memory: np.ndarray) -> None:
        """Copy a blob into `memory`, over which its arrays and tensors are then built."""
        memory[:] = np.frombuffer(self.buffer(index), np.uint8)
        self._read[index] = memory
        self.table.tensors = [blob for blob in self.table.tensors if blob != index]

    def release(self, index: int) -> None:
        self._read.pop(index, None)

    def read_bytes(self, index: int) -> bytes:
        return self._reader.read_bytes(index, self._progress)

    def read_into(self, index: int, target: Buffer, offset: int = 0) -> None:
        self._reader.read_into(index, target, offset, self._progress)


def _aligned_starts(sizes: Sequence[int]) -> list[int]:
    """Where each of these begins, and then where the last ends."""
    starts = [0]
    for size in sizes:
        starts.append(starts[-1] + size + -size % ALIGNMENT)
    return starts


def allocate(size: int) -> memoryview:
    """Private, aligned memory for a blob. It is not zeroed."""
    data = np.empty(size + ALIGNMENT, np.uint8)
    start = -address_of(data) % ALIGNMENT
    return data.data[start : start + size]
