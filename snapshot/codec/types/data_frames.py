"""Saves and loads pandas' objects: by their own pickling, with the two things that it leaves out.

pandas lets columns and indexes share memory, and keeps a list of those that do, so that it can
copy before it writes. Its pickling drops the list, since plain pickle copies each array. A stream
keeps memory shared, so it must keep the lists too. It also names the columns, for inspection.
"""

import copyreg
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from snapshot.codec.memory.views import Raw
from snapshot.stream_format import stream
from snapshot.stream_format.calls import Call, shown
from snapshot.stream_format.stream import Reduction

Reducer = Callable[[Any], Reduction]

_NEW = copyreg.__newobj__  # type: ignore[attr-defined]
_RANGE = ("name", "start", "stop", "step")
_LABELS = (type(None), bool, int, float, str, bytes)
_ARRAY_PARTS = ("_ndarray", "_data", "_mask", "_left", "_right", "_sparse_values")
"""Where pandas' extension arrays keep their numpy arrays."""


def _is_a(cls: type, module: str, name: str) -> bool:
    return issubclass(cls, getattr(sys.modules.get(f"pandas.{module}"), name, ()))


def _is_block(cls: type) -> bool:
    """A block is one array of a frame or a series: a column, or several of one dtype."""
    return _is_a(cls, "_libs.internals", "Block")


def _is_frame_or_series(cls: type) -> bool:
    return _is_a(cls, "core.generic", "NDFrame")


def may_be_shared(obj: object) -> bool:
    """Whether it is a part that frames have in common, such as an index, a dtype or an array."""
    is_of_pandas = any(str(base.__module__).startswith("pandas") for base in type(obj).__mro__)
    return is_of_pandas and not _is_frame_or_series(type(obj))


class FrameReducer:
    """Reduces the pandas objects of one stream."""

    def __init__(self) -> None:
        self._groups: dict[int, tuple[int, object]] = {}

    def around(self, cls: Any, reducer: Reducer) -> Reducer:
        """`reducer` itself, unless `cls` is one of those that need more."""
        if "pandas" not in sys.modules:
            return reducer
        if _is_block(cls):
            # Its `__reduce_ex__` would copy a slice of rows, into another layout.
            return partial(self._sharer, cls.__reduce__)
        if _is_a(cls, "core.indexes.base", "Index"):
            return partial(self._sharer, reducer)
        if _is_a(cls, "core.internals.managers", "SingleBlockManager"):
            # Its own pickling takes its block apart.
            return lambda manager: (cls.from_blocks, (list(manager.blocks), manager.axes))
        if _is_frame_or_series(cls):
            return partial(_reduce_frame, reducer)
        if _is_a(cls, "core.arrays", "ArrowExtensionArray"):
            stock = sys.modules["pandas.core.arrays"].ArrowExtensionArray.__getstate__
            methods = (cls.__getstate__, cls.__reduce__, cls.__reduce_ex__)
            if methods == (stock, object.__reduce__, object.__reduce_ex__):
                return _reduce_arrow_backed
        return reducer

    def _sharer(self, reducer: Reducer, obj: Any) -> Reduction:
        reduction = reducer(obj)
        if type(reduction) is not tuple:
            return reduction
        references, group = _references_of(obj), None
        if references is not None and references.has_reference():
            group, _ = self._groups.setdefault(id(references), (len(self._groups), references))
        call: Any = reduction[:2]
        if _is_a(type(obj), "core.indexes.range", "RangeIndex"):
            call = shown(call, {name: getattr(obj, name) for name in _RANGE})
        elif (values := getattr(obj, "__dict__", {}).get("_data")) is not None:
            call = shown(call, {"name": obj.name}, [_column(values)])
        return stream.copy_on_write, (type(obj), group, call), *reduction[2:]


def _references_of(obj: Any) -> Any:
    """pandas' list of the blocks and indexes that share memory with this one, if it has one."""
    if _is_block(type(obj)):
        return getattr(obj, "refs", None)
    return vars(obj).get("_references")  # Not a `RangeIndex`'s property: its data is not saved.


def _reduce_arrow_backed(array: Any) -> Reduction:
    """Its own pickling joins the chunks, which copies them, also where there is only one."""
    state = vars(array) | ({"_cache": {}} if "_cache" in vars(array) else {})
    return stream.filled(_NEW, (type(array),), stream.fill_attributes, (state,))


def _reduce_frame(reducer: Reducer, frame: Any) -> Reduction:
    reduction = reducer(frame)
    state = reduction[2] if type(reduction) is tuple and len(reduction) > 2 else None
    if type(state) is not dict or state.get("_mgr") is not frame._mgr:
        return reduction
    members = {name: value for name, value in state.items() if not name.startswith("_")}
    members["index"] = frame.index
    if frame.ndim == 1:
        state = shown(state, {**members, "name": frame.name}, [_column(frame._values)])
    else:
        columns = zip(map(_label, frame.columns), _columns(frame), strict=True)
        state = shown(state, members, columns=columns)
    return *reduction[:2], state, *reduction[3:]


def _columns(frame: Any) -> list[object]:
    columns: list[object] = [None] * frame.shape[1]
    for block in frame._mgr.blocks:
        values = block.values
        for row, position in enumerate(block.mgr_locs):
            if values.ndim == 1:
                columns[position] = _column(values)
            else:
                columns[position] = Call(stream.row, (getattr(values, "_ndarray", values), row))
    return columns


def _column(values: Any) -> object:
    """One of pandas' arrays, shown as the plain array inside it."""
    if _is_a(type(values), "core.arrays", "Categorical"):
        return shown(values, {"codes": values._ndarray, "categories": values.categories})
    if _is_a(type(values), "core.arrays", "BaseMaskedArray"):
        return shown(values, {"mask": values._mask}, [values._data])
    inner = getattr(values, "_pa_array", getattr(values, "_ndarray", None))
    return values if inner is None else shown(values, {}, [inner])


def _label(label: object) -> object:
    if type(label) is tuple:
        return tuple(map(_label, label))
    return label if type(label) in _LABELS else str(label)


class _Reader:
    """Stands in a group while a stream is read, for the members that are yet to come."""


class FrameBuilder:
    """The stream's constructors for data frames."""

    def __init__(self) -> None:
        self._groups: dict[int, Any] = {}
        self._by_memory: dict[int, tuple[object, Any]] = {}
        self._reader = _Reader()

    def close(self) -> None:
        """From now on, the last member of a group writes in place."""
        self._reader = _Reader()
        self._by_memory.clear()

    def shown(self, value: object, *members: object) -> object:
        return value

    def row(self, array: np.ndarray, number: int) -> np.ndarray:
        return array[number]

    def copy_on_write(self, cls: type, group: int | None, call: tuple[Any, Any]) -> object:
        maker, args = call
        made = (maker.maker if type(maker) is _Inferring else maker)(*args)
        if group is not None and (own := _references_of(made)) is not None:
            if group not in self._groups:
                self._groups[group] = own
                own.add_index_reference(self._reader)
            _merge(own, self._groups[group], self._reader)
        return made

    def inferring(self, named: Callable[..., Any], name: str, *fallback: Any) -> Any:
        """As `named`. The first release called pandas' makers directly, and recorded no groups."""
        found, function = named(name, *fallback), name.partition(":")[2]
        if not name.startswith("pandas."):
            return found
        if function == "SingleBlockManager":
            return _inferring_manager(found, self._infer)
        is_maker = function == "_unpickle_block" or function.startswith("_new_")
        return _Inferring(found, self._infer) if is_maker else found

    def _infer(self, made: Any) -> None:
        """Group it with all that lies in the same memory."""
        if _references_of(made) is None:
            return
        _references_of(made).add_index_reference(self._reader)
        for owner in _owners(made.values if _is_block(type(made)) else vars(made).get("_data")):
            _, first = self._by_memory.setdefault(id(owner), (owner, made))
            _merge(_references_of(made), _references_of(first), self._reader)


class _Inferring:
    """One of pandas' functions that make a block or an index, with a step after it."""

    def __init__(self, maker: Callable[..., Any], infer: Callable[[Any], None]) -> None:
        self.maker, self._infer = maker, infer

    def __call__(self, *args: Any) -> Any:
        self._infer(made := self.maker(*args))
        return made


def _inferring_manager(cls: Any, infer: Callable[[Any], None]) -> type:
    """A series' manager makes its block when it gets its state. It has this subclass until then."""

    def set_state(manager: Any, state: Any) -> None:
        manager.__class__ = cls
        manager.__setstate__(state)
        infer(manager.blocks[0])

    return type(cls.__name__, (cls,), {"__slots__": (), "__setstate__": set_state})


def _owners(values: Any) -> Iterator[object]:
    """The objects that a write to `values` would change."""
    if isinstance(values, np.ndarray):
        while isinstance(base := getattr(values, "base", None), np.ndarray | Raw):
            values = base.owner if isinstance(base, Raw) else base
        yield values
    elif values is not None:
        yield values
        for name in _ARRAY_PARTS:
            yield from _owners(getattr(values, name, None))


def _merge(source: Any, target: Any, reader: _Reader) -> None:
    """Move the members of one of pandas' lists to another."""
    if source is target:
        return
    for member in [reference() for reference in source.referenced_blocks]:
        if _is_block(type(member)):
            member.refs = target
            target.add_reference(member)
        elif member is not None and member is not reader:
            member._references = target
            target.add_index_reference(member)
