"""Arrow's arrays and tables. Each buffer is saved as a numpy view of the part that is in use.

So nothing is copied, a slice leaves its base behind, and buffers that were shared still are.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from registry import Registrar
from snapshot.stream_format.calls import Call, shown

registrar = Registrar("snapshot.arrow")

_INLINE_BYTES = 12
"""A string view holds a string of up to this length itself."""
_VIEWS_AT_ONCE = 1 << 17


def _array_state(array: Any) -> Any:
    if not getattr(array, "is_cpu", True):
        return NotImplemented
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        storage = array.storage
        return shown({"type": kind, "storage": storage}, {}, [storage])
    if pa.types.is_dictionary(kind):
        parts = {"indices": array.indices, "dictionary": array.dictionary}
        return shown({"type": kind, **parts}, parts)
    if (members := _members(array)) is None:
        if array.get_total_buffer_size() <= 2 * array.nbytes:
            return NotImplemented
        return {"type": kind, "copy": Call(*pa.concat_arrays([array]).__reduce__())}
    if array.null_count and not pa.types.is_null(kind):
        members["validity"] = _bits(array.buffers()[0], array.offset, len(array))
    state = {"type": kind, "length": len(array), **members}
    chunks = [members.pop("elements")] if "elements" in members else []
    return shown(state, members, chunks)


def _members(array: Any) -> dict[str, Any] | None:
    """Its buffers after the first, and its children. None for unions, list views and runs."""
    kind, start, length, types = array.type, array.offset, len(array), pa.types
    if types.is_null(kind):
        return {}
    if types.is_struct(kind):
        return {"fields": [array.field(number) for number in range(kind.num_fields)]}
    if types.is_fixed_size_list(kind):
        return {"values": array.values.slice(start * kind.list_size, length * kind.list_size)}
    buffers = array.buffers()
    if types.is_boolean(kind):
        return {"bits": _bits(buffers[1], start, length)}
    if types.is_primitive(kind) or types.is_decimal(kind) or types.is_fixed_size_binary(kind):
        return {"elements": _view(buffers[1], _dtype(kind), start, length)}
    if getattr(kind, "has_variadic_buffers", False):
        return _string_views(_view(buffers[1], "i4", 4 * start, 4 * length), buffers[2:])
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_map(kind)
    is_large = kind in (pa.large_string(), pa.large_binary()) or types.is_large_list(kind)
    if not (is_list or is_large or kind in (pa.string(), pa.binary())):
        return None
    dtype = "i8" if is_large else "i4"
    offsets = _view(buffers[1], dtype, start, length + 1) if length else np.zeros(1, dtype)
    first, count = int(offsets[0]), int(offsets[-1] - offsets[0])
    if is_list:
        return {"offsets": offsets, "values": array.values.slice(first, count)}
    return {"offsets": offsets, "data": _view(buffers[2], "u1", first, count)}


def _dtype(kind: Any) -> str:
    types, size = pa.types, kind.bit_width // 8
    if types.is_timestamp(kind) or types.is_duration(kind):
        return f"{'M' if types.is_timestamp(kind) else 'm'}8[{kind.unit}]"
    if types.is_signed_integer(kind) or types.is_date(kind) or types.is_time(kind):
        return f"i{size}"
    if types.is_floating(kind):
        return f"f{size}"
    return f"u{size}" if types.is_unsigned_integer(kind) else f"V{size}"


def _view(buffer: Any, dtype: str, start: int, count: int) -> np.ndarray:
    size = np.dtype(dtype).itemsize
    if not count * size:
        return np.empty(count, dtype)
    return np.frombuffer(buffer, dtype, count, start * size)


def _bits(buffer: Any, start: int, count: int) -> np.ndarray:
    """A bitmap that starts on a byte. Only one that does not is copied."""
    shift = start % 8
    data = _view(buffer, "u1", start // 8, (shift + count + 7) // 8 if count else 0)
    if not shift:
        return data
    moved = data >> shift
    moved[:-1] |= data[1:] << (8 - shift)
    return moved[: (count + 7) // 8]


def _string_views(words: np.ndarray, buffers: list[Any]) -> dict[str, Any]:
    """A view is a length, a prefix, the number of a buffer and an offset in that."""
    views = words.reshape(-1, 4)
    sizes = np.array([0 if buffer is None else buffer.size for buffer in buffers], np.int64)
    starts, stops = sizes.copy(), np.zeros_like(sizes)
    for at in range(0, len(views) if buffers else 0, _VIEWS_AT_ONCE):
        piece = views[at : at + _VIEWS_AT_ONCE]
        length, _, number, offset = piece[_is_outside(piece, len(buffers))].astype(np.int64).T
        np.minimum.at(starts, number, offset.clip(0))
        np.maximum.at(stops, number, offset + length)
    counts = (np.minimum(stops, sizes) - starts).clip(0).tolist()
    parts = zip(buffers, starts.tolist(), counts, strict=True)
    data = [_view(buffer, "u1", start, count) for buffer, start, count in parts]
    return {"views": views, "data": data, "starts": starts.tolist()}


def _is_outside(views: np.ndarray, buffers: int) -> np.ndarray:
    """Which views lead to a buffer. That of a null may hold anything."""
    return (views[:, 0] > _INLINE_BYTES) & (views[:, 2] >= 0) & (views[:, 2] < buffers)


def _rebuild_array(state: dict[str, Any]) -> Any:
    kind = state["type"]
    if "copy" in state:
        return state["copy"]
    if "storage" in state:
        return pa.ExtensionArray.from_storage(kind, state["storage"])
    if "dictionary" in state:
        return pa.DictionaryArray.from_arrays(
            state["indices"], state["dictionary"], ordered=kind.ordered, safe=False
        )
    if pa.types.is_null(kind):
        return pa.nulls(state["length"])
    arrays = [state.get("validity"), *_buffers_from_zero(state)]
    buffers = [None if each is None else _as_buffer(each) for each in arrays]
    children = [state["values"]] if "values" in state else state.get("fields")
    return pa.Array.from_buffers(kind, state["length"], buffers, children=children)


def _buffers_from_zero(state: dict[str, Any]) -> list[np.ndarray]:
    """The offsets of a slice still count from the start of its base."""
    if "views" in state:
        views, starts = state["views"], np.array(state["starts"], np.int64)
        if starts.any():
            views, outside = views.copy(), _is_outside(views, len(starts))
            views[outside, 3] -= starts[views[outside, 2]].astype(np.int32)
        return [views, *state["data"]]
    if "offsets" in state and state["offsets"][0]:
        state = state | {"offsets": state["offsets"] - state["offsets"][0]}
    return [state[name] for name in ("elements", "bits", "offsets", "data") if name in state]


def _as_buffer(array: np.ndarray) -> Any:
    return pa.py_buffer(array.reshape(-1).view(np.uint8) if array.nbytes else b"")


def _chunked_state(column: Any) -> Any:
    chunks = column.chunks
    return shown({"type": column.type, "chunks": chunks}, {}, chunks)


def _table_state(table: Any) -> Any:
    if not table.num_columns:  # Only its own pickling could know how many rows it has.
        return NotImplemented
    columns = table.columns
    named = zip(table.schema.names, columns, strict=True)
    return shown({"schema": table.schema, "columns": columns}, {}, columns=named)


registrar.adapter(
    pa.Array, get_state=_array_state, rebuild=_rebuild_array, subclasses=True, pickles=True
)
registrar.adapter(
    pa.ChunkedArray,
    get_state=_chunked_state,
    rebuild=lambda state: pa.chunked_array(state["chunks"], state["type"]),
    pickles=True,
)
registrar.adapter(
    pa.Table,
    get_state=_table_state,
    rebuild=lambda state: pa.Table.from_arrays(state["columns"], schema=state["schema"]),
    pickles=True,
)
registrar.adapter(
    pa.RecordBatch,
    get_state=_table_state,
    rebuild=lambda state: pa.RecordBatch.from_arrays(state["columns"], schema=state["schema"]),
    pickles=True,
)
