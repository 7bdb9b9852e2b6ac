"""Leaves out the gaps that overlapping views have in common.

The first ten rows of a table that is stored by column are a band: a short run of bytes in each
column. Other views inside that band, such as one of its columns, need nothing outside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from snapshot.codec.memory.views import View
from snapshot.storage import Blob


@dataclass(frozen=True)
class Band:
    """The runs as one blob, and each view's offset and strides in it."""

    blob: Blob
    places: list[tuple[int, list[int]]]


def band_of(views: Sequence[View]) -> Band | None:
    """None unless the views lie in runs that fill at most half of their extent."""
    size = views[0].itemsize
    if any(v.is_tensor or v.itemsize != size or min(v.strides, default=0) < 0 for v in views):
        return None
    steps = [s for v in views for length, s in zip(v.shape, v.strides, strict=True) if length > 1]
    period, start = max(steps, default=0), min(view.start for view in views)
    if period <= size or any(n % size for n in (*steps, *(v.start - start for v in views))):
        return None
    width = max((view.start - start) % period + _run_bytes(view, period) for view in views)
    stop = max(view.stop for view in views)
    count = (stop - 1 - start) // period + 1
    # Memory beyond the views' extent may not be there to read.
    if 2 * width > period or start + (count - 1) * period + width > stop:
        return None
    places = []
    for view in views:
        run, offset = divmod(view.start - start, period)
        places.append((run * width + offset, [width if s == period else s for s in view.strides]))
    whole = View([view.owner for view in views], start, (), (), size)
    return Band(whole.gathered((count, width // size), (period, size)), places)


def _run_bytes(view: View, period: int) -> int:
    axes = zip(view.shape, view.strides, strict=True)
    return view.itemsize + sum((length - 1) * step for length, step in axes if step != period)
