"""Tells the memory that torch's tensors own from what they may have borrowed."""

import weakref
from collections.abc import Iterable
from typing import Any

from snapshot.codec.memory.shared_segments import Segments

_decoded: "weakref.WeakSet[Any]" = weakref.WeakSet()


def claim(storages: Iterable[Any]) -> None:
    """Note that these were just decoded, and so are private unless in a `SharedMemory`."""
    segments = Segments()
    fixed = [storage for storage in storages if not storage.resizable()]
    _decoded.update(storage for storage in fixed if segments.around(storage.data_ptr()) is None)


def is_borrowed(storage: Any) -> bool:
    """What torch cannot resize may be numpy's, the object store's or another tensor's."""
    return not storage.resizable() and storage not in _decoded
