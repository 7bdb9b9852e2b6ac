"""Gives a slice gaps again that was stored without them.

numpy, torch and BLAS choose their loops by the strides. So a slice that came back contiguous would
round its sums otherwise, and `reshape` would give a view of it where it gave a copy.
"""

from collections.abc import Sequence

import numpy as np

from snapshot.codec.memory.views import View

_ALIGNMENT = 64
"""That of the widest vector instructions."""


def narrowed(view: View) -> list[int]:
    """Strides with a gap wherever the view has one, as small as keeps the alignment of its rows."""
    strides = [0] * len(view.shape)
    step = old_step = view.itemsize
    for axis in sorted(range(len(strides)), key=lambda axis: abs(view.strides[axis])):
        old, length = abs(view.strides[axis]), view.shape[axis]
        if old and length > 1:
            if old != old_step:
                is_innermost = step == view.itemsize
                step += step if is_innermost else (old - step) % _ALIGNMENT or _ALIGNMENT
            strides[axis] = step if view.strides[axis] > 0 else -step
            step, old_step = step * length, old * length
        elif old:
            strides[axis] = step
    return strides


def extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The offset of the first element, and the number of bytes that all of them span."""
    view = View(None, 0, shape, strides, itemsize)
    return -view.start, view.stop - view.start


def spread(array: np.ndarray, strides: Sequence[int]) -> np.ndarray:
    """A copy with these strides."""
    offset, size = extent(array.shape, strides, array.itemsize)
    memory = np.zeros(size, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, offset, tuple(strides))
    # As opaque elements, which keeps the padding of a record. A broadcast axis is copied once.
    once = tuple(slice(None if stride else 1) for stride in strides)
    copy.view(f"V{array.itemsize}")[once] = array.view(f"V{array.itemsize}")[once]
    return copy
