"""Reads the rows of a column of pandas, Arrow or polars, and the labels that pandas gives them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from snapshot.inspection import keys
from snapshot.inspection.members import describe
from snapshot.inspection.model import Constant, Description, Layout
from snapshot.inspection.streams import Value

_TEXT = ("string", "large_string")
_BYTES = ("binary", "large_binary")
_RANGE_INDEX = "RangeIndex"
_BYTES_A_VALUE = 64
_DEPTH = 8
"""Of chunks in chunks, and of categories that have categories."""


class UnreadableColumn(Exception):
    """Only its own library can tell its values."""


@dataclass(frozen=True)
class Column:
    """A series, an index, or a column of a frame."""

    values: Description
    index: Description | None = None
    """pandas' labels. Without them, a row goes by its position."""

    @classmethod
    def of(cls, value: Description, frame: Description | None = None) -> "Column | None":
        """`frame` is what holds `value` as an item, if anything does."""
        if frame is not None and is_frame(frame):
            return cls(value, _member(frame, ".index"))
        is_column = value.is_by_column and not is_frame(value)
        return cls(value, _member(value, ".index")) if is_column else None


def is_frame(value: Description) -> bool:
    if not value.is_by_column:
        return False
    is_empty_frame = ".index" in value.entries and ".name" not in value.entries
    return is_empty_frame or any(step[0] == "[" for step in value.entries)


def length_of(column: Description, depth: int = _DEPTH) -> int:
    if not depth:
        raise UnreadableColumn
    if (numbers := _range(column)) is not None:
        return len(numbers)
    if isinstance(column.contents, Layout) and len(column.contents.shape) == 1:
        return column.contents.shape[0]
    if column.is_by_column and column.items and column.contents is None:
        return sum(length_of(chunk, depth - 1) for chunk in _chunks(column))
    if column.arrow_type in _TEXT + _BYTES:
        return length_of(_needed(column, ".offsets"), depth - 1) - 1
    return length_of(_needed(column, ".codes"), depth - 1)


class RowReader:
    """Gives rows as constants, or as the saved objects. A missing value is `None`."""

    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend = spend

    def rows(self, column: Description, at: int | None = None, depth: int = _DEPTH) -> list[Value]:
        """All of them, or only the one at that position."""
        count = length_of(column, depth)
        self._spend(count if at is None else 1)
        positions = range(count) if at is None else range(at, at + 1)
        if column.items and column.contents is None:
            rows = self._of_chunks(column, at, depth)
        else:
            rows = [Value(column.part, term) for term in self._terms(column, at, positions)]
        if (mask := _member(column, ".mask")) is not None:
            rows = _without(rows, _elements(mask, at))
        if (validity := _member(column, ".validity")) is not None:
            first, bits = positions.start // 8, _elements(validity, None if at is None else at // 8)
            rows = _without(rows, [not bits[n // 8 - first] >> n % 8 & 1 for n in positions])
        if (categories := _member(column, ".categories")) is not None:
            rows = self._decoded(rows, categories, depth)
        return _without(rows, list(map(_is_pandas_null, rows)))

    def labels(self, index: Description, depth: int = _DEPTH) -> Sequence[Any]:
        """As the keys of a path. Times are refused, since their zone or unit is not at hand."""
        if (numbers := _range(index)) is not None:
            return numbers
        name = index.type_name.rpartition(".")[2]
        if name == "MultiIndex" and depth:
            return self._tuples(index, depth)
        if name == "CategoricalIndex" and depth:
            categories = _needed(index, ".categories")
            return self._labels_by_code(_needed(index, ".codes"), categories, depth)
        is_time = isinstance(index.contents, Layout) and "time" in index.contents.dtype.name
        if name != "Index" or is_time:
            raise UnreadableColumn
        return [keys.plain_key(*row) for row in self.rows(index)]

    def _tuples(self, index: Description, depth: int) -> list[tuple[Any, ...]]:
        arguments = _needed(index, ".__args__")
        parts = describe(Value(arguments.part, arguments.items[-1]))
        codes, levels = (_chunks(_needed(parts, step)) for step in ("['codes']", "['levels']"))
        by_level = [self._labels_by_code(*pair, depth) for pair in zip(codes, levels, strict=True)]
        return list(zip(*by_level, strict=True))

    def _labels_by_code(self, codes: Description, level: Description, depth: int) -> list[Any]:
        labels = self.labels(level, depth - 1)
        return [None if code < 0 else labels[code] for _, code in self.rows(codes)]

    def _of_chunks(self, column: Description, at: int | None, depth: int) -> list[Value]:
        rows = []
        for chunk in _chunks(column):
            count = length_of(chunk, depth - 1)
            if at is None or 0 <= at < count:
                rows += self.rows(chunk, at, depth - 1)
            at = None if at is None else at - count
        return rows

    def _terms(self, column: Description, at: int | None, positions: range) -> Sequence[Any]:
        if (numbers := _range(column)) is not None:
            return numbers[positions.start : positions.stop]
        if column.arrow_type.startswith(("date", "time32", "time64")):
            raise UnreadableColumn  # They are stored as bare integers.
        if isinstance(column.contents, Layout):
            if column.contents.dtype.name == "object":
                return column.items[positions.start : positions.stop]
            self._spend(len(positions) * (column.contents.dtype.itemsize // _BYTES_A_VALUE))
            return _elements(column, at)
        if column.arrow_type in _TEXT + _BYTES:
            return self._strings(column, at)
        return _elements(_needed(column, ".codes"), at)

    def _strings(self, column: Description, at: int | None) -> list[Any]:
        from snapshot.inspection import arrays  # Late, since it imports numpy.

        offsets, data = _needed(column, ".offsets"), _needed(column, ".data").contents
        ends = _elements(offsets, at) + ([] if at is None else _elements(offsets, at + 1))
        (first,) = _elements(offsets, 0)  # Those of a slice count from the start of its base.
        self._spend(max(0, ends[-1] - ends[0]) // _BYTES_A_VALUE)
        if not isinstance(data, Layout):
            raise UnreadableColumn
        span = arrays.read_span(data, ends[0] - first, ends[-1] - first).tobytes()
        strings = [span[a - ends[0] : b - ends[0]] for a, b in pairwise(ends)]
        is_text = column.arrow_type in _TEXT
        # What lies under a null need not be UTF-8.
        return [each.decode(errors="replace") for each in strings] if is_text else [*strings]

    def _decoded(self, codes: list[Value], categories: Description, depth: int) -> list[Value]:
        if categories.kind == "container":  # Of an enum of polars.
            known = [value for _, value in categories.members()]
        else:
            known = self.rows(categories, None, depth - 1)
        return [Value(part, None) if n is None or n < 0 else known[n] for part, n in codes]


def _elements(vector: Description, at: int | None) -> list[Any]:
    from snapshot.inspection import arrays

    layout = vector.contents
    if not isinstance(layout, Layout) or not arrays.is_readable(layout):
        raise UnreadableColumn
    count = layout.shape[0]
    array = arrays.read(layout) if at is None else arrays.read_span(layout, at, min(at + 1, count))
    if array.dtype.kind == "V":
        raise UnreadableColumn
    return list(arrays.listed(array))


def _range(index: Description) -> range | None:
    if index.type_name.rpartition(".")[2] != _RANGE_INDEX:
        return None
    return range(*(_needed(index, step).term for step in (".start", ".stop", ".step")))


def _is_pandas_null(row: Value) -> bool:
    found = describe(row)
    return found.kind == "code" and found.contents == Constant("pandas.NA")


def _without(rows: list[Value], missing: Sequence[Any]) -> list[Value]:
    return [Value(r.part, None) if flag else r for r, flag in zip(rows, missing, strict=True)]


def _chunks(holder: Description) -> list[Description]:
    return [describe(Value(holder.part, term)) for term in holder.items]


def _member(holder: Description, step: str) -> Description | None:
    return describe(Value(holder.part, holder.entries[step])) if step in holder.entries else None


def _needed(holder: Description, step: str) -> Description:
    if (found := _member(holder, step)) is None:
        raise UnreadableColumn
    return found
