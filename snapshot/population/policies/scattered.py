"""Blobs that Ray copies into its object store from where they lie."""

import pickle
from collections.abc import Sequence
from typing import Any, Self

from snapshot.codec import MemoryReader

_SMALL_BYTES = 1 << 15
"""Ray's handling of one more buffer costs more than copying this much."""


class Scattered(MemoryReader):
    """Borrows the large blobs. The small ones are joined in its first buffer."""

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
