"""How far apart two arrays of one shape and dtype are, measured in bounded memory."""

import math
from dataclasses import dataclass, replace

import numpy as np

from snapshot import inspection
from snapshot.inspection import arrays


@dataclass(frozen=True)
class Distance:
    """How far apart two arrays are."""

    elements: int
    differing: int
    """Bit for bit."""
    max_abs: float | None
    relative: float | None
    """The norm of the difference over the norm of the old array, unless that is 0."""


def measure(old: inspection.Layout, new: inspection.Layout) -> Distance | None:
    """`None` if they are equal, or have no elements of their own."""
    if not (old.has_elements and new.has_elements):
        return None
    if not arrays.is_readable(old):
        if old.view is None or new.view is None:
            return None
        opaque = replace(old.dtype, description=f"|V{old.dtype.itemsize}")
        old, new = (replace(each, dtype=opaque, flags="") for each in (old, new))
    kind = arrays.native_dtype(old).kind
    differing, largest, moved, norm = 0, 0.0, 0.0, 0.0
    with np.errstate(all="ignore"):
        for before, after in zip(arrays.pieces(old), arrays.pieces(new), strict=True):
            changed = _changed(before, after)
            differing += int(np.count_nonzero(changed))
            if kind in "biufc":
                gaps = _gaps(before[changed], after[changed], kind)
                largest = float(np.max(gaps, initial=largest))
                moved, norm = math.hypot(moved, _norm(gaps)), math.hypot(norm, _norm(before))
    if not differing:
        return None
    relative = moved / norm if norm else None
    return Distance(math.prod(old.shape), differing, largest if kind in "biufc" else None, relative)


def _changed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    dtype = before.dtype
    if dtype.names is not None:  # The padding between fields may hold anything.
        changed = np.zeros(len(before), bool)
        for name in dtype.names:
            each = _changed(before[name].ravel(), after[name].ravel())
            changed |= each.reshape(len(before), -1).any(axis=1) if each.size else False
        return changed
    if dtype.type in (np.longdouble, np.clongdouble):  # So may the padding of these.
        return (before != after) & ~(np.isnan(before) & np.isnan(after))
    bits = f"{'u' if dtype.itemsize in (1, 2, 4, 8) else 'V'}{dtype.itemsize}"
    return before.view(bits) != after.view(bits)


def _gaps(before: np.ndarray, after: np.ndarray, kind: str) -> np.ndarray:
    if kind in "iu":
        # Exactly: as floats, large integers that are next to each other would be equal.
        high, low = np.maximum(before, after), np.minimum(before, after)
        return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)
    return np.abs(_wide(after) - _wide(before))


def _norm(array: np.ndarray) -> float:
    magnitudes = np.abs(_wide(array)) if array.dtype.kind == "c" else _wide(array)
    return math.sqrt(np.einsum("i,i", magnitudes, magnitudes))


def _wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)
