"""Reads saved numbers, text, containers and small arrays as Python's own values."""

import ast
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from snapshot._native import Term
from snapshot.core import paths
from snapshot.errors import ROOT
from snapshot.inspection import columns
from snapshot.inspection.columns import Column, RowReader, UnreadableColumn
from snapshot.inspection.dtypes import dtype_of
from snapshot.inspection.lookup import LazyPath, is_collection, items_of
from snapshot.inspection.members import describe
from snapshot.inspection.model import Constant, Description, Large, Layout
from snapshot.inspection.streams import Value, constructor_of

MOST_VALUES = 100_000
BY_POSITION = ".iloc"
"""The step after which the rows of a pandas column go by position."""
_LOAD_IT = "snapshot.load with select= reads it"
_BYTES_A_VALUE = 64
_DEPTH = 32
_LISTED = 12
_SCALAR_MAKERS = ("numpy._core.multiarray.scalar", "numpy.core.multiarray.scalar")
_LISTS = ("list", "tuple", "set", "frozenset", "collections.deque")


class _Refusal(Exception):
    """Passes through `explaining`, which takes a `ValueError` for damage."""


class PlainReader:
    """Reads one cell of a history. It refuses what it could give only in part."""

    def __init__(self, path: str) -> None:
        self._path, self._values_left = path, MOST_VALUES

    def spend(self, values: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            raise ValueError(
                f"{self._path or ROOT} has more than {MOST_VALUES:,} values in one snapshot: name "
                "a part of it, or read large arrays with snapshot.arrays"
            )

    def read(self, trail: LazyPath, value: Value, depth: int = _DEPTH) -> Any:
        if type(value.term) is not Term:
            return value.term
        found = describe(value)
        if column := Column.of(found):
            return self.read_column(trail, column, depth)
        contents = found.contents
        if isinstance(contents, Layout) and contents.has_elements:
            return self.read_array(trail, found, ())
        if isinstance(contents, Large):
            self.spend(contents.nbytes // _BYTES_A_VALUE)
            with found.part.explaining():
                data = bytes(contents.read(0, contents.nbytes))
                return data.decode(errors="surrogatepass") if found.type_name == "str" else data
        if constructor_of(found.term) == "scalar" or found.type_name in _SCALAR_MAKERS:
            return _scalar(trail, found)
        if isinstance(contents, Constant) and _is_all_of(contents, found):
            return contents.value
        if found.type_name == "complex" and ".__args__" in found.entries:
            with found.part.explaining():
                return complex(*found.part.plain(found.entries[".__args__"]))
        if is_collection(found) or _has_only_items(found):
            return self._collection(trail, found, depth)
        raise _not_plain(trail, found)

    def read_array(self, trail: LazyPath, found: Description, indices: Sequence[int | None]) -> Any:
        """`indices` pick along its first axes, and `None` keeps a whole axis."""
        from snapshot.inspection import arrays  # Late, since it imports numpy.

        layout = found.contents
        assert isinstance(layout, Layout)
        if not arrays.is_readable(layout):
            raise _not_plain(trail, found)
        kept = [n for n, index in zip(layout.shape, indices, strict=False) if index is None]
        count = math.prod(max(length, 1) for length in (*kept, *layout.shape[len(indices) :]))
        self.spend(count * (1 + layout.dtype.itemsize // _BYTES_A_VALUE))
        elements = _listed(trail, found, arrays.read_part(layout, indices))
        mask = describe(Value(found.part, found.entries.get("._mask")))
        if mask.contents in (Constant(None), Constant(False)):
            return elements
        if getattr(mask.contents, "shape", None) != layout.shape or mask.length:
            raise _not_plain(trail, found)
        return _masked(elements, PlainReader(self._path).read_array(trail, mask, indices))

    def read_column(self, trail: LazyPath, column: Column, depth: int = _DEPTH) -> Any:
        """A dict by label, or a list if it has no labels."""
        self._check_depth(depth)
        rows = self.rows(trail, column)
        values = [self.read(trail.then(step), row, depth - 1) for step, row in rows.items()]
        return values if column.index is None else _keyed(rows, values)

    def rows(self, trail: LazyPath, column: Column) -> dict[str, Value]:
        """By the step to each: its label, or its position if there are no labels."""
        with self._reading(trail, column.values):
            rows = RowReader(self._spend_on_rows).rows(column.values)
        steps = list(map(paths.item, self._labels(trail, column)))
        if len(set(steps)) < len(rows):
            raise _not_by_label(trail, "has several rows with one label")
        return dict(zip(steps, rows, strict=True))

    def row(self, trail: LazyPath, column: Column, step: str) -> Value | None:
        """The one that `step` names, if there is one."""
        labels, key = self._labels(trail, column), _key(step)
        if column.index is None and type(key) is int and key < 0:
            key += len(labels)
        if isinstance(labels, range):
            key = int(key) if type(key) is float and key.is_integer() else key
            positions = [labels.index(key)] if type(key) is int and key in labels else []
        else:
            positions = [at for at, label in enumerate(labels) if label == key]
        if len(positions) > 1:
            raise _not_by_label(trail, f"has several rows with the label {key!r}")
        if not positions:
            return None
        with self._reading(trail, column.values):
            (row,) = RowReader(self._spend_on_rows).rows(column.values, positions[0])
        return row

    def _labels(self, trail: LazyPath, column: Column) -> Sequence[Any]:
        with self._reading(trail, column.values):
            count = columns.length_of(column.values)
        if column.index is None:
            return range(count)
        try:
            with column.index.part.explaining():
                labels = RowReader(PlainReader("")._spend_on_rows).labels(column.index)
                if len(labels) != count:
                    raise ValueError("a column and its index differ in length")
                return labels
        except UnreadableColumn:
            reason = f"has labels ({column.index.type_name}) that only pandas can read"
        except _Refusal:
            reason = "has too many labels to search"
        raise _not_by_label(trail, reason)

    def _spend_on_rows(self, values: int) -> None:
        try:
            self.spend(values)
        except ValueError as error:
            raise _Refusal(str(error)) from None

    @contextmanager
    def _reading(self, trail: LazyPath, column: Description) -> Iterator[None]:
        try:
            with column.part.explaining():
                yield
        except UnreadableColumn:
            raise ValueError(
                f"{str(trail) or ROOT} ({column.type_name}) is not plain data; {_LOAD_IT}"
            ) from None
        except _Refusal as refusal:
            raise ValueError(str(refusal)) from None

    def _check_depth(self, depth: int) -> None:
        if not depth:
            raise ValueError(f"{self._path or ROOT} holds itself, or is nested over {_DEPTH} deep")

    def _collection(self, trail: LazyPath, found: Description, depth: int) -> Any:
        self._check_depth(depth)
        items = items_of(found) or {}
        self.spend(len(items))
        values = [self.read(trail.then(step), item, depth - 1) for step, item in items.items()]
        if found.items or found.type_name in _LISTS:
            return values
        return _keyed(items, values)


def _keyed(items: dict[str, Value], values: list[Any]) -> dict[Any, Any]:
    keyed = dict(zip(map(_key, items), values, strict=True))
    return keyed if len(keyed) == len(items) else dict(zip(items, values, strict=True))


def _not_by_label(trail: LazyPath, reason: str) -> ValueError:
    rows = str(trail.then(BY_POSITION))
    return ValueError(
        f"{str(trail) or ROOT} {reason}: read it by position, as in {rows}[0] or {rows}[*]"
    )


def _is_all_of(constant: Constant, found: Description) -> bool:
    """An object's bytes, such as those of a `datetime`, mean nothing without its class."""
    is_encoded = type(constant.value) is bytes and "bytes" not in found.type_name
    is_encoded = is_encoded and found.type_name != "bytearray"
    return not (found.length or is_encoded)


def _masked(elements: Any, flags: Any) -> Any:
    if isinstance(elements, list):
        return [_masked(*pair) for pair in zip(elements, flags, strict=True)]
    return None if flags else elements


def _has_only_items(found: Description) -> bool:
    """As a subclass of `list` or `dict` may. A matrix of objects has a shape too."""
    if isinstance(found.contents, Layout):
        return len(found.contents.shape) == 1 and bool(found.items)
    is_mixed = found.items and found.entries
    return bool(found.length) and not is_mixed and all(step[0] == "[" for step in found.entries)


def _key(step: str) -> Any:
    """A key that Python has no literal for comes as its spelling."""
    if step[0] == ".":
        return step[1:]
    try:
        return ast.literal_eval(step[1:-1])
    except (ValueError, SyntaxError):
        return step[1:-1]


def _scalar(trail: LazyPath, found: Description) -> Any:
    if isinstance(found.contents, Constant) and type(found.contents.value) is not bytes:
        return found.contents.value
    from snapshot.inspection import arrays

    with found.part.explaining():
        dtype, data = found.part.arguments(found.term)
        element = arrays.of_scalar(dtype_of(found.part, dtype), data)
    if element is None:
        raise _not_plain(trail, found)
    return _listed(trail, found, element)


def _listed(trail: LazyPath, found: Description, array: Any) -> Any:
    from snapshot.inspection import arrays

    if array.dtype.kind == "V":
        raise _not_plain(trail, found)
    return arrays.listed(array)


def _not_plain(trail: LazyPath, found: Description) -> ValueError:
    path = str(trail)
    steps = ["[*]"] * bool(found.items) + [s for s in found.entries if not s.startswith("._")]
    advice = (
        f"name one of its members: {', '.join(steps[:_LISTED])}"
        if steps and (found.items or not isinstance(found.contents, Layout))
        else _LOAD_IT
    )
    kind = found.type_name
    if isinstance(found.contents, Layout):
        kind += f" of {found.contents.dtype.name}"
    return ValueError(f"{path or ROOT} ({kind}) is not plain data; {advice}")
