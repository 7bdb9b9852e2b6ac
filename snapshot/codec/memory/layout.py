"""Decides which memory becomes which blob, once all arrays and tensors of a stream are known.

It goes by addresses, and not by who is whose base: that also finds what numpy and torch share.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import msgpack
import numpy as np

from snapshot.codec.memory.bands import band_of
from snapshot.codec.memory.gaps import narrowed
from snapshot.codec.memory.views import View, address_of, raw_array
from snapshot.storage import Blob, Buffer
from snapshot.stream_format.table import Place

# Views whose extents overlap need not share a byte: two columns of a matrix do not. Finding out
# takes quadratic time, so it is done only for a few views that are much smaller than their extent.
_SPARSE_RATIO = 2
_SPARSE_VIEWS = 256
_SPARSE_WORK = 10_000

_PADDING_BYTES = 512
"""The widest gap between two tensors of one storage that is taken for alignment, and kept."""

# For these, a blob each would cost more than a copy.
_TINY_BYTES = 256
_POOL_BYTES = 1 << 18
_POOL_ALIGNMENT = 16

_BUFFER_DTYPES = frozenset(id(np.dtype(code)) for code in "?bBhHiIlLfd")
"""Arrays of these are buffers that Python can take as bytes."""


@dataclass
class Table:
    """Blob 1 of a part."""

    places: list[Place] = field(default_factory=list)
    eager: list[int] = field(default_factory=list)
    """The blobs that a full load reads at once, into ordinary memory."""
    tensors: list[int] = field(default_factory=list)
    """The blobs that only tensors use."""
    pools: list[int] = field(default_factory=list)
    """The blobs that hold copies of tiny arrays, none of which shared memory with another."""
    gaps: list[tuple[int, list[int]]] = field(default_factory=list)
    """Each view that is stored without its gaps, with the strides that a load gives it."""

    def pack(self) -> bytes:
        return msgpack.packb({k: v for k, v in vars(self).items() if v or k != "gaps"})

    @classmethod
    def unpack(cls, data: Buffer) -> Self:
        plain = msgpack.unpackb(data, use_list=False)
        gaps = plain.get("gaps", [])
        return cls(plain["places"], list(plain["eager"]), plain["tensors"], plain["pools"], gaps)


@dataclass(frozen=True)
class _Padded:
    """A blob with zeros before it, so that its elements are aligned."""

    padding: int
    data: Buffer

    @property
    def nbytes(self) -> int:
        return self.padding + self.data.nbytes

    def pieces(self) -> Iterator[Buffer]:
        yield from (bytes(self.padding), self.data)


class MemoryLayout:
    """The blobs of one stream."""

    def __init__(self, on_array: Callable[[Buffer], None] | None = None) -> None:
        self._on_array = on_array
        self.blobs: list[Blob] = [b"", b""]  # The stream and the table come first.
        self._table = Table()
        self._views: list[View | np.ndarray] = []
        self._pool = bytearray()

    def add_view(self, view: View | np.ndarray) -> int:
        """Number an array or a view that has elements."""
        self._views.append(view)
        if self._on_array and (whole := _whole(view)) is not None:
            self._on_array(whole)
        return len(self._views) - 1

    def add_blob(self, blob: Blob) -> int:
        self._table.eager.append(len(self.blobs))
        self.blobs.append(blob)
        return len(self.blobs) - 1

    def lay_out(self) -> bytes:
        """Append the blobs of all views, and return the table."""
        arrays: Any = self._views
        if all(type(a) is np.ndarray and a.base is None and a.flags.c_contiguous for a in arrays):
            # Arrays that each own their memory share none.
            self._table.places = list(map(self._place_alone, arrays))
            return self._table.pack()
        self._table.places = [(0, 0, None)] * len(self._views)
        views = [
            v if isinstance(v, View) else View(v, address_of(v), v.shape, v.strides, v.itemsize)
            for v in self._views
        ]
        # In the order of the stream and not of addresses, so that equal graphs give equal blobs.
        for group in sorted(_groups(views), key=min):
            owner = views[group[0]].owner
            if len(group) == 1 and type(owner) is np.ndarray and owner.flags.c_contiguous:
                self._table.places[group[0]] = self._place_alone(owner)
            else:
                self._place({number: views[number] for number in group})
        return self._table.pack()

    def _place_alone(self, array: np.ndarray) -> Place:
        """For an array in C order that shares with no other."""
        if array.nbytes > _TINY_BYTES:
            as_it_is = id(array.dtype) in _BUFFER_DTYPES
            return self.add_blob(array if as_it_is else array.ravel().view(np.uint8)), 0, None
        if not 0 < len(self._pool) < _POOL_BYTES:
            self._pool = bytearray()
            self._table.pools.append(self.add_blob(self._pool))
        offset = len(self._pool)
        self._pool += array.tobytes() + bytes(-array.nbytes % _POOL_ALIGNMENT)
        return self._table.pools[-1], offset, None

    def _place(self, group: dict[int, View]) -> None:
        views = list(group.values())
        first, blob = views[0], len(self.blobs)
        start, stop = min(v.start for v in views), max(v.stop for v in views)
        if len(views) == 1 and first.nbytes < stop - start:
            data, strides = _compacted(first)
            (number,) = group
            self._table.places[number] = (blob, 0, strides)
            self._table.gaps.append((number, narrowed(first)))
        elif len(views) > 1 and (band := band_of(views)):
            data = band.blob
            for number, place in zip(group, band.places, strict=True):
                self._table.places[number] = (blob, *place)
        else:
            # torch counts offsets in elements, so the widest view must start on a whole one.
            widest = max(views, key=lambda view: (view.is_tensor, view.itemsize))
            padding = (start - widest.address) % math.gcd(widest.itemsize, 16)
            if first.space is not None:
                start, padding = start - padding, 0
            data = first.span(start, stop, [view.owner for view in views])
            data = _Padded(padding, data) if padding else data
            for number, view in group.items():
                self._table.places[number] = (blob, view.address - start + padding, view.strides)
        if first.space is None:
            self.add_blob(data)
        else:
            self.blobs.append(data)
        if all(view.is_tensor for view in views):
            self._table.tensors.append(blob)


def _whole(view: View | np.ndarray) -> np.ndarray | None:
    """Its memory, if it covers all of that. Its blob is then the same whatever shares it."""
    if isinstance(view, View):
        storage = view.owner
        covers = view.nbytes == view.stop - view.start == storage.nbytes()
        # A storage that cannot be resized is borrowed, perhaps from the middle of an array.
        if covers and view.space is None and storage.resizable():
            return raw_array(storage, view.address, (view.nbytes,))
        return None
    base = view.base
    covers = base is None or (type(base) is np.ndarray and base.nbytes == view.nbytes)
    return view if covers and view.flags.c_contiguous and id(view.dtype) in _BUFFER_DTYPES else None


def _compacted(view: View) -> tuple[Blob, list[int]]:
    """The view's elements without the gaps between them. Axes keep their order in memory."""
    axes = [axis for axis, stride in enumerate(view.strides) if stride]
    axes.sort(key=lambda axis: -abs(view.strides[axis]))
    strides, step = [0] * len(view.shape), view.itemsize
    for axis in reversed(axes):
        strides[axis], step = step, step * view.shape[axis]
    blob = view.gathered([view.shape[axis] for axis in axes], [view.strides[axis] for axis in axes])
    return blob, strides


def _groups(views: Sequence[View]) -> Iterator[list[int]]:
    """The numbers of the views, in groups that must stay in one blob."""
    spaces = defaultdict(list)
    for number, view in enumerate(views):
        spaces[view.space].append(number)
    for numbers in spaces.values():
        group: list[int] = []
        stop = 0
        for number in sorted(numbers, key=lambda number: views[number].start):
            gap = views[number].start - stop
            if group and gap >= 0 and not _are_neighbours(views[group[-1]], views[number], gap):
                yield from _split(group, stop, views)
                group = []
            group.append(number)
            stop = max(stop, views[number].stop)
        yield from _split(group, stop, views)


def _are_neighbours(one: View, other: View, gap: int) -> bool:
    """Whether they lie side by side in one torch storage, as the parts of a flat parameter do."""
    storages = [getattr(view.owner, "_cdata", None) for view in (one, other) if view.is_tensor]
    return gap <= _PADDING_BYTES and len(storages) == 2 and storages[0] == storages[1] is not None


def _split(group: list[int], stop: int, views: Sequence[View]) -> list[list[int]]:
    if not 1 < len(group) <= _SPARSE_VIEWS:
        return [group]
    padding = _PADDING_BYTES * (len(group) - 1) * all(_is_dense_tensor(views[n]) for n in group)
    used = sum(views[n].nbytes for n in group)
    if stop - views[group[0]].start <= _SPARSE_RATIO * used + padding:
        return [group]
    arrays = {n: views[n].elements(views[n].shape, views[n].strides) for n in group}
    parts: list[list[int]] = []
    for number in group:
        touched = [p for p in parts if any(_overlap(arrays[number], arrays[n]) for n in p)]
        parts = [part for part in parts if part not in touched]
        parts.append([*itertools.chain(*touched), number])
    return parts


def _is_dense_tensor(view: View) -> bool:
    return view.is_tensor and view.nbytes == view.stop - view.start


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    try:
        return np.shares_memory(first, second, max_work=_SPARSE_WORK)  # type: ignore[call-arg,arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True
