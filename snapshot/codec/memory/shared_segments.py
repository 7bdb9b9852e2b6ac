"""Finds the `SharedMemory` in which an array or a tensor lies."""

import gc
import sys
from functools import cached_property
from typing import Any

import numpy as np

from snapshot.codec.memory.views import address_of, raw_array


def segment_types() -> tuple[Any, ...]:
    module = sys.modules.get("multiprocessing.shared_memory")
    return () if module is None else (module.SharedMemory,)


def contents_of(segment: Any) -> np.ndarray:
    """A segment's bytes, as an array that is saved by value and does not hinder `close`."""
    data = np.frombuffer(segment.buf, np.uint8)
    return raw_array([segment], address_of(data), data.shape)


class Segments:
    """Those of this process. Nothing leads to one from its memory, so the heap is searched."""

    def around(self, address: int) -> Any:
        return next((segment for span, segment in self._spans if address in span), None)

    @cached_property
    def _spans(self) -> list[tuple[range, Any]]:
        types = segment_types()
        spans = []
        for segment in gc.get_referrers(*types) if types else ():
            if type(segment) in types and segment.buf is not None:
                start = address_of(contents_of(segment))
                spans.append((range(start, start + len(segment.buf)), segment))
        return spans
