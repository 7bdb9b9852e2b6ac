"""The bytes of tensors and arrays: where they lie, who owns them, and how Ray gets them."""

import pickle
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from snapshot._native import checksum, memory_at
from snapshot.codec import MemoryReader
from snapshot.codec.memory.shared_segments import Segments

_SMALL_BYTES = 1 << 15
"""Ray's handling of one more buffer costs more than copying this much."""

_decoded: "weakref.WeakSet[Any]" = weakref.WeakSet()


def checksum_of(leaf: Any) -> bytes:
    if isinstance(leaf, np.ndarray):
        return checksum(leaf.reshape(-1).view(np.uint8))
    host = leaf if leaf.is_cpu else leaf.detach().cpu()
    return checksum(memory_of(host))


def memory_of(tensor: Any) -> memoryview:
    """Valid while the tensor lives. `numpy()` knows no bfloat16, and forbids a later resize."""
    return memory_at(tensor.data_ptr(), tensor.nbytes)


def mark_decoded(storages: Iterable[Any]) -> None:
    """Note that these were just decoded, and so are private unless in a `SharedMemory`."""
    segments = Segments()
    fixed = [storage for storage in storages if not storage.resizable()]
    _decoded.update(storage for storage in fixed if segments.around(storage.data_ptr()) is None)


def is_borrowed(storage: Any) -> bool:
    """What torch cannot resize may be numpy's, the object store's or another tensor's."""
    return not storage.resizable() and storage not in _decoded


class ScatterGatherReader(MemoryReader):
    """Blobs that Ray copies into its object store from where they lie.

    It borrows the large blobs, and joins the small ones in its first buffer.
    """

    def __init__(
        self, sizes: list[int], places: list[tuple[int, int]], buffers: Sequence[Any]
    ) -> None:
        self.sizes = sizes
        self._places = places
        """Each blob's buffer, and where in that it starts."""
        self._buffers = [memoryview(buffer) for buffer in buffers]

    @classmethod
    def of(cls, blobs: Sequence[memoryview | bytes]) -> Self:
        joined, places = bytearray(), []
        buffers: list[Any] = [joined]
        for blob in blobs:
            if len(blob) < _SMALL_BYTES:
                places.append((0, len(joined)))
                joined += blob
            else:
                places.append((len(buffers), 0))
                buffers.append(blob)
        return cls(list(map(len, blobs)), places, buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.sizes, self._places, list(map(pickle.PickleBuffer, self._buffers)))

    def blob(self, index: int) -> memoryview:
        buffer, start = self._places[index]
        return self._buffers[buffer][start : start + self.sizes[index]]
