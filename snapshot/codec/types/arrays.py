"""Saves and loads numpy's arrays, as a dtype, a shape and the number of a view."""

import array as stdlib_array
import mmap
import sys
from typing import Any

import numpy as np

from registry.attributes import every_attribute
from snapshot.codec.context import DecodeContext
from snapshot.codec.memory.gaps import spread
from snapshot.codec.memory.layout import MemoryLayout
from snapshot.codec.memory.object_store import ObjectStoreBuffer, ObjectStoreBuffers
from snapshot.codec.memory.shared_segments import Segments, segment_types
from snapshot.codec.memory.views import Raw, address_of, raw_array
from snapshot.codec.types import dtypes
from snapshot.codec.types.instance_state import set_attributes
from snapshot.stream_format import stream
from snapshot.stream_format.calls import Call

_PICKLING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")


class ArrayReducer:
    """Reduces the arrays of one stream."""

    def __init__(
        self, memory: MemoryLayout, segments: Segments, buffers: ObjectStoreBuffers | None
    ) -> None:
        self._buffers = buffers
        self._memory = memory
        self._segments = segments
        self._object_bases: dict[int, tuple[np.ndarray, object]] = {}
        """By `id`, each array of references that has been met, and what its views lie in."""

    def array(self, array: np.ndarray) -> tuple[Any, ...]:
        maker, args, is_empty = self._made(array)
        if not is_empty:
            return maker, args
        contents = (_elements(array), array.flags.writeable)
        return stream.filled(maker, args, stream.fill_object_array, contents)

    def subclass(self, array: np.ndarray) -> tuple[Any, ...]:
        plain = np.ndarray.view(array, np.ndarray)
        attributes = every_attribute(array)
        if isinstance(array, np.memmap):
            # What comes back is a copy in memory, so that no load can write to the user's file.
            detached = ("_mmap", "filename", "offset", "mode")
            attributes = {**attributes, **dict.fromkeys(detached)}
        maker, args, is_empty = self._made(plain)
        made = (type(array), Call(maker, args))
        if not is_empty:
            return stream.filled(stream.array_as, made, stream.fill_attributes, (attributes,))
        contents = (_elements(plain), plain.flags.writeable, attributes)
        return stream.filled(stream.array_as, made, stream.fill_object_array, contents)

    def _made(self, array: np.ndarray) -> tuple[Any, tuple[Any, ...], bool]:
        """A constructor, its arguments, and whether the elements are still to be put in."""
        dtype, shape, writable = dtypes.argument(array.dtype), array.shape, array.flags.writeable
        owner = self._owner(array) if array.base is not None and array.nbytes else None
        if id(array) in self._object_bases and self._written_for(array) is not array:
            owner = array  # A view of it has been written, and so it must lie in the same blank.
        if owner is not None:
            offset = address_of(array) - address_of(_bytes_of(owner))
            written = self._written_for(owner)
            is_empty = type(written) is Call
            args = (written, offset, array.strides, dtype, shape, writable or is_empty)
            return stream.array_over, args, is_empty
        if array.dtype.hasobject:
            self._object_bases[id(array)] = array, array
            return stream.object_array, (dtype, shape, _order(array)), True
        view = self._memory.add_view(array) if array.nbytes else None
        return stream.array, (view, dtype, shape, writable), False

    def _written_for(self, owner: Any) -> object:
        """An array of references may never be met itself. Its views then each fill their own part
        of a blank one, so that they overlap again and take no other element along."""
        if not (isinstance(owner, np.ndarray) and owner.dtype.hasobject):
            return owner
        if id(owner) not in self._object_bases:
            blank = Call(np.empty, (owner.shape, dtypes.argument(owner.dtype), _order(owner)))
            self._object_bases[id(owner)] = owner, blank
        return self._object_bases[id(owner)][1]

    def _owner(self, array: np.ndarray) -> Any:
        """The object whose memory the array lies in, where that is saved as more than memory."""
        base = _beneath(array)
        if isinstance(base, Raw):
            base = _beneath(base.owner)
        if self._buffers and (buffer := self._buffers.around(array, base)):
            return buffer
        if isinstance(base, np.ndarray):
            # References cannot be saved as bytes, so a view of them needs the array that has them.
            viewable = array.dtype == object or not array.dtype.hasobject
            return base if base.dtype.hasobject and base.flags.forc and viewable else None
        if isinstance(base, mmap.mmap):
            return self._segments.around(address_of(array))
        return base if isinstance(base, (bytearray, stdlib_array.array, *segment_types())) else None


def _beneath(base: Any) -> Any:
    """The last array of a chain of views, or the object that lends it its memory."""
    while isinstance(base, np.ndarray | memoryview):
        beneath = base.obj if isinstance(base, memoryview) else base.base
        if beneath is None:
            break
        base = beneath
    return base


def _order(array: np.ndarray) -> str:
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def has_own_pickling(cls: type) -> bool:
    """Whether a subclass of `ndarray` says by itself how it is saved."""
    known = (
        (np.ndarray, object, np.ma.MaskedArray)
        if "numpy.ma" in sys.modules
        else (np.ndarray, object)
    )
    return any(
        name in vars(base) for base in cls.__mro__ if base not in known for name in _PICKLING
    )


def make_array_over(
    owner: Any, offset: int, strides: Any, dtype: Any, shape: Any, writable: bool
) -> np.ndarray:
    # The array holds the owner: shared memory is unmapped as soon as its object is gone.
    data, dtype = _bytes_of(owner), np.dtype(dtype)
    typestr = "|O" if dtype.hasobject else f"|V{dtype.itemsize}"
    array = raw_array(owner, address_of(data) + offset, shape, strides, typestr, writable)
    if isinstance(owner, bytearray | stdlib_array.array):
        array.base.export = data  # type: ignore[union-attr]  # Or the owner could be resized.
    return array if dtype.hasobject else array.view(dtype)


def _elements(array: np.ndarray) -> Any:
    if array.dtype.names is not None:
        return {name: _elements(array[name]) for name in array.dtype.names}
    return list(array.flat) if array.dtype.hasobject else array.copy()


def _fill(array: np.ndarray, elements: Any) -> None:
    if isinstance(elements, dict):
        for name, field in elements.items():
            _fill(array[name], field)
    elif isinstance(elements, list):
        # Plain assignment would take an element that is a list for one more axis.
        array[...] = np.fromiter(elements, object, len(elements)).reshape(array.shape)
    else:
        array[...] = elements


def _bytes_of(owner: Any) -> np.ndarray:
    if isinstance(owner, np.ndarray):
        return owner
    if isinstance(owner, ObjectStoreBuffer):
        return owner.value
    return np.frombuffer(owner.buf if isinstance(owner, segment_types()) else owner, np.uint8)


class ArrayBuilder:
    """The stream's constructors for numpy's arrays, dtypes and scalars."""

    def __init__(self, context: DecodeContext) -> None:
        self._context = context
        self._pools = frozenset(context.blobs.table.pools)
        self._gaps = dict(context.blobs.table.gaps)

    dtype = staticmethod(dtypes.make_dtype)

    scalar = staticmethod(dtypes.make_scalar)

    array_over = staticmethod(make_array_over)

    def buffer(self, blob: int) -> Any:
        return self._context.blobs.buffer(blob)

    def array(self, view: int | None, dtype: Any, shape: Any, writable: bool) -> np.ndarray:
        array: np.ndarray
        if view is None:
            array = np.ndarray(shape, dtype)
        else:
            blob, offset, strides = self._context.blobs.table.places[view]
            if blob in self._pools:
                array = np.ndarray(shape, dtype, self._context.blobs.buffer(blob), offset).copy()
            else:
                array = np.ndarray(shape, dtype, self._context.blobs.array(blob), offset, strides)
            if view in self._gaps:
                array = spread(array, self._gaps[view])
        if not writable:
            array.flags.writeable = False
        return array

    def array_as(self, cls: type, array: np.ndarray) -> Any:
        return array.view(cls)

    def object_array(self, dtype: Any, shape: Any, order: Any) -> np.ndarray:
        return np.empty(shape, dtype, order)

    def fill_object_array(self, array: np.ndarray, saved: tuple[Any, ...]) -> None:
        elements, writable, *attributes = saved
        _fill(np.ndarray.view(array, np.ndarray), elements)
        if not writable:
            array.flags.writeable = False
        if attributes:
            set_attributes(array, *attributes)
