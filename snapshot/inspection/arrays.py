"""The elements of arrays and tensors, as numpy arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from snapshot.errors import SnapshotError
from snapshot.inspection.dtypes import Dtype
from snapshot.inspection.lookup import LazyPath, find, walk
from snapshot.inspection.members import describe
from snapshot.inspection.model import Constant, Large, Layout
from snapshot.inspection.streams import Value

PIECE_BYTES = 8 << 20
_SHARED_NAMES = {"bool", "complex64", "complex128", "float16", "float32", "float64"}
_SHARED_NAMES |= {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
_NARROW_NAMES = ("bfloat16", "float4_", "float6_", "float8_", "int", "uint")
_REPEATED_BYTES = 1 << 32
"""A view can repeat one element for ever. This is how much of that is written out."""


def numpy_dtype(dtype: Dtype) -> np.dtype | None:
    """The dtype of the bytes as they are stored, if they mean anything without torch."""
    if dtype.description is not None:
        return np.dtype(dtype.description)
    if dtype.name in _SHARED_NAMES:
        return np.dtype(dtype.name)
    if not dtype.name.startswith(_NARROW_NAMES):
        return None
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, dtype.name)) if dtype.name in ml_dtypes.__all__ else None


def is_readable(layout: Layout) -> bool:
    with layout.part.explaining():
        dtype = numpy_dtype(layout.dtype) if layout.has_elements else None
    # Bytes that were taken for references would be followed as pointers.
    return dtype is not None and not dtype.hasobject and dtype.itemsize == layout.dtype.itemsize


def layouts(trail: LazyPath, start: Value) -> Iterator[tuple[LazyPath, Layout]]:
    """Every array that can be read, from `start` down."""
    for path, found in walk(trail, start):
        if isinstance(found.contents, Layout) and is_readable(found.contents):
            yield path, found.contents


def native_dtype(layout: Layout) -> np.dtype:
    """One of numpy's own that holds every value exactly: float32 for bfloat16 and float8."""
    dtype = numpy_dtype(layout.dtype)
    assert dtype is not None
    return _native(dtype)


def _native(dtype: np.dtype) -> np.dtype:
    if dtype.type.__module__ == "numpy":
        return dtype
    return np.dtype(np.int8 if "int" in dtype.name else np.float32)


def read(layout: Layout) -> np.ndarray:
    """All of it, in private memory."""
    with layout.part.explaining():
        array, dtype = _whole(layout), native_dtype(layout)
        if dtype != array.dtype or layout.flags:
            _check_repeats(layout, array)
        return _signed(array, layout.flags).astype(dtype, copy=False)


def read_part(layout: Layout, indices: Sequence[int | None]) -> np.ndarray:
    """As `read(layout)[indices]`, where `None` keeps an axis. Reads only that span."""
    if layout.shards or not layout.nbytes:
        return read(layout)[(*(slice(None) if at is None else at for at in indices), ...)]
    with layout.part.explaining():
        array = _Place.of(layout).picked(indices).read()
        return _signed(array, layout.flags).astype(native_dtype(layout), copy=False)


def read_span(vector: Layout, start: int, stop: int) -> np.ndarray:
    """As `read(vector)[start:stop]`. Reads only that span."""
    with vector.part.explaining():
        if not 0 <= start <= stop <= vector.shape[0]:
            raise ValueError("a row lies outside its column")
        place = _Place.of(vector)
        (stride,) = place.strides or [place.dtype.itemsize]
        layout, offset = replace(vector, shape=(stop - start,)), place.offset + start * stride
        array = replace(place, layout=layout, offset=offset).read()
        return array.astype(native_dtype(vector), copy=False)


def listed(array: np.ndarray) -> Any:
    """As Python's own values, and times as text."""
    # `tolist` would give nanoseconds as bare integers, and leave a long double as numpy's.
    wanted = {"M": str, "m": str, "f": float, "c": complex}.get(array.dtype.kind, array.dtype)
    return array.astype(wanted, copy=False).tolist()


def of_scalar(stored: Dtype, data: bytes) -> np.ndarray | None:
    """A numpy scalar as an array of no dimensions, if its bytes are all that there is to it."""
    dtype = numpy_dtype(stored)
    if dtype is None or dtype.hasobject:
        return None
    return np.ndarray((), dtype, data).astype(_native(dtype))


def read_bytes(layout: Layout) -> np.ndarray:
    """The bytes of its elements in C order and in their stored dtype, in private memory."""
    with layout.part.explaining():
        array = _whole(layout)
        _check_repeats(layout, array)
        return np.ascontiguousarray(_signed(array, layout.flags)).reshape(-1).view(np.uint8)


def pieces(layout: Layout, count: int | None = None) -> Iterator[np.ndarray]:
    """Its elements in C order and in their stored dtype, `count` at a time."""
    count = count or piece_length(layout.dtype.itemsize)
    total = math.prod(layout.shape) if layout.nbytes else 0
    with layout.part.explaining():
        place = _Place.of(layout.shards[0][1] if layout.shards else layout)
        whole = _whole(layout) if layout.shards or not layout.is_c_order(place.strides) else None
        if whole is not None:
            _check_repeats(layout, whole)
        for start in range(0, total, count):
            stop = min(start + count, total)
            piece = place.read_flat(start, stop) if whole is None else whole.flat[start:stop]
            yield _signed(piece, layout.flags)


def _whole(layout: Layout) -> np.ndarray:
    if not layout.shards:
        return _Place.of(layout).read()
    places = [(start, _Place.of(shard)) for start, shard in layout.shards]
    parts = {shard.part for _, shard in layout.shards}
    if layout.nbytes > max(sum(sum(part.reader.sizes) for part in parts), _REPEATED_BYTES):
        raise ValueError("the shards of an array have more bytes than are stored")
    whole = np.zeros(layout.shape, places[0][1].dtype)
    for start, place in places:
        shard = place.layout
        whole[_index(start, shard.shape)] = _signed(place.read(), shard.flags)
    return whole


def _index(start: Sequence[int | Sequence[int]], shape: Sequence[int]) -> tuple[Any, ...]:
    spans = zip(start, shape, strict=True)
    axes: list[Any] = [range(at, at + n) if isinstance(at, int) else at for at, n in spans]
    if all(isinstance(at, int) for at in start):
        return tuple(slice(axis.start, axis.stop) for axis in axes)
    return np.ix_(*axes)


def piece_length(itemsize: int) -> int:
    return max(1, PIECE_BYTES // max(itemsize, 8))


def _signed(array: np.ndarray, flags: str) -> np.ndarray:
    """Apply what torch had only noted."""
    array = np.asarray(np.conjugate(array)) if "c" in flags else array
    return np.asarray(np.negative(array)) if "n" in flags else array


def _check_repeats(layout: Layout, array: np.ndarray) -> None:
    start, stop = layout.extent(0, array.strides)
    if layout.nbytes > max(stop - start, _REPEATED_BYTES):
        raise SnapshotError(
            f"an array of shape {layout.shape} repeats {stop - start:,} bytes "
            f"to make {layout.nbytes:,}, which is too much to expand"
        )


@dataclass(frozen=True)
class _ByteSource:
    size: int
    read_into: Callable[[Any, int], None]


@dataclass(frozen=True)
class _Place:
    """Where the elements of one stored array lie."""

    layout: Layout
    dtype: np.dtype
    memory: _ByteSource
    offset: int
    strides: Sequence[int] | None

    @classmethod
    def of(cls, layout: Layout) -> "_Place":
        dtype = numpy_dtype(layout.dtype)
        if dtype is None or not is_readable(layout):
            raise ValueError(f"an array of {layout.dtype.name} has no elements to read")
        if layout.nbytes == 0:
            return cls(layout, dtype, _ByteSource(0, lambda target, offset: None), 0, None)
        if layout.row is not None:
            return cls.of(layout.row[0]).of_row(layout, layout.row[1])
        if layout.chunks:
            return cls(layout, dtype, _joined([cls.of(each) for each in layout.chunks]), 0, None)
        if layout.owner is not None:
            memory, offset, strides = _memory_of(layout.owner), layout.offset, layout.strides
        else:
            blob, offset, strides = layout.part.table.place(layout.view)
            memory = _blob(Large(layout.part, blob, layout.part.size(blob)))
        start, stop = layout.extent(offset, strides)
        if not 0 <= start <= stop <= memory.size:
            raise ValueError("an array lies outside its blob")
        return cls(layout, dtype, memory, offset, strides)

    def of_row(self, row: Layout, number: int) -> "_Place":
        step, *strides = self.strides or (row.nbytes, self.dtype.itemsize)
        return _Place(row, self.dtype, self.memory, self.offset + number * step, strides)

    def picked(self, indices: Sequence[int | None]) -> "_Place":
        shape, size = self.layout.shape, self.dtype.itemsize
        strides = self.strides or [size * math.prod(shape[n + 1 :]) for n in range(len(shape))]
        skipped = sum((at or 0) * stride for at, stride in zip(indices, strides, strict=False))
        kept = [n for n in range(len(shape)) if n >= len(indices) or indices[n] is None]
        layout = replace(self.layout, shape=tuple(shape[n] for n in kept))
        steps = [strides[n] for n in kept]
        return _Place(layout, self.dtype, self.memory, self.offset + skipped, steps)

    def read(self) -> np.ndarray:
        start, stop = self.layout.extent(self.offset, self.strides)
        data = self._bytes(start, stop)
        return np.ndarray(self.layout.shape, self.dtype, data, self.offset - start, self.strides)

    def read_flat(self, start: int, stop: int) -> np.ndarray:
        size = self.dtype.itemsize
        return self._bytes(self.offset + start * size, self.offset + stop * size).view(self.dtype)

    def _bytes(self, start: int, stop: int) -> np.ndarray:
        data = np.empty(stop - start, np.uint8)
        self.memory.read_into(data, start)
        return data


def _joined(chunks: Sequence[_Place]) -> _ByteSource:
    if not all(chunk.layout.is_c_order(chunk.strides) for chunk in chunks):
        raise ValueError("a chunk of a column has gaps")
    starts = [0, *accumulate(chunk.layout.nbytes for chunk in chunks)]

    def read_into(target: Any, offset: int) -> None:
        for chunk, (start, stop) in zip(chunks, pairwise(starts), strict=True):
            low, high = max(start, offset), min(stop, offset + len(target))
            if low < high:
                part = target[low - offset : high - offset]
                chunk.memory.read_into(part, chunk.offset + low - start)

    return _ByteSource(starts[-1], read_into)


def _blob(large: Large, start: int = 0) -> _ByteSource:
    reader, blob = large.part.reader, large.part.blob(large.blob)
    return _ByteSource(
        large.nbytes - start, lambda into, at: reader.read_into(blob, into, start + at)
    )


def _memory_of(owner: Value) -> _ByteSource:
    """Of a `bytearray`, an `array.array` or a `SharedMemory`."""
    described = describe(owner)
    if ".buf" in described.entries:
        described = describe(find(owner, "buf")[1])
    elif described.type_name == "array.array":
        described = describe(find(owner, "__args__[1]")[1])
    contents = described.contents
    if isinstance(contents, Large):
        return _blob(contents)
    if isinstance(contents, Layout):
        blob, offset, _ = contents.part.table.place(contents.view)
        return _blob(Large(contents.part, blob, contents.part.size(blob)), offset)
    if not isinstance(contents, Constant) or type(contents.value) is not bytes:
        raise ValueError("an array lies in something that has no bytes")
    data = np.frombuffer(contents.value, np.uint8)
    return _ByteSource(len(data), lambda into, at: np.copyto(into, data[at : at + len(into)]))
