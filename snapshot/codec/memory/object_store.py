"""Finds the arrays that lie in Ray's object store, where any number of processes may share them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot._native import checksum
from snapshot.ray_compat import if_imported

_LEAST_BYTES = 100 << 10
"""Ray copies smaller values from process to process too."""
_SMALL_BYTES, _MOST_SMALL = 1 << 20, 64
"""Each buffer is a node. A process with thousands of small ones holds rollouts, not a table."""


@dataclass(frozen=True, eq=False)
class ObjectStoreBuffer:
    """The memory of one array that Ray has handed over. It is saved apart from its holders."""

    identity: str
    """A digest of its bytes. An array does not know which object it came from."""
    value: np.ndarray

    @classmethod
    def of(cls, buffer: Any) -> "ObjectStoreBuffer":
        data = np.frombuffer(buffer, np.uint8)
        return cls(f"{len(data)}:{checksum(data).hex()}", data)


class ObjectStoreBuffers:
    """Those that the arrays of one stream lie in."""

    def __init__(self) -> None:
        self._found: dict[int, ObjectStoreBuffer] = {}
        self._used: Counter[int] = Counter()
        self._small = 0

    def around(self, array: np.ndarray, base: Any) -> ObjectStoreBuffer | None:
        """None if `base` is no such buffer, or if the array is better saved by itself."""
        if not if_imported.is_object_store_buffer(base) or array.flags.writeable:
            return None
        if id(base) not in self._found:
            size = memoryview(base).nbytes
            self._used[id(base)] += min(array.nbytes, size)
            if min(self._used[id(base)], size) < _LEAST_BYTES:
                return None
            self._small += size < _SMALL_BYTES
            if size < _SMALL_BYTES and self._small > _MOST_SMALL:
                return None
            self._found[id(base)] = ObjectStoreBuffer.of(base)
        return self._found[id(base)]
