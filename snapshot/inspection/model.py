"""What is known of one saved value: its members, and a constant, a long string or an array."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from snapshot.core.program_names import PROGRAM_STEP
from snapshot.inspection.dtypes import Dtype
from snapshot.inspection.streams import ParsedStream, Value


@dataclass(frozen=True)
class Constant:
    """A value that the stream holds as a literal."""

    value: Any
    """None, a bool, a number, a `str` or `bytes`."""


@dataclass(frozen=True)
class Large:
    """Bytes or text in a blob of its own."""

    part: ParsedStream
    blob: int
    nbytes: int

    def read(self, offset: int, length: int) -> bytearray:
        data = bytearray(max(0, min(length, self.nbytes - offset)))
        self.part.reader.read_into(self.part.blob(self.blob), data, offset)
        return data


@dataclass(frozen=True)
class Layout:
    """An array or a tensor. Its elements are at a view of the table, or in an owner's memory."""

    part: ParsedStream
    dtype: Dtype
    shape: tuple[int, ...]
    view: int | None = None
    owner: Value | None = None
    offset: int = 0
    strides: Sequence[int] | None = None
    device: str | None = None
    flags: str = ""
    row: "tuple[Layout, int] | None" = None
    """If it is one row of a matrix, the matrix and the row's number."""
    chunks: "tuple[Layout, ...]" = ()
    """If it is stored as several vectors, those."""
    shards: Sequence[tuple[tuple[int | Sequence[int], ...], "Layout"]] = ()
    """If it is stored in parts: each, after the index of its first element.

    Along an axis on which a shard is not one block, all of its indices are given.
    """

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    @property
    def has_elements(self) -> bool:
        """Not so on torch's meta device, or where the elements are references."""
        if self.row or self.chunks:
            return all(each.has_elements for each in (self.row[:1] if self.row else self.chunks))
        stored = self.view is not None or self.owner is not None or self.nbytes == 0
        stored = stored or bool(self.shards)
        return stored and self.dtype.name not in ("object", "unknown")

    def is_c_order(self, strides: Sequence[int] | None) -> bool:
        step = self.dtype.itemsize
        for length, stride in reversed(list(zip(self.shape, strides or (), strict=False))):
            if length > 1 and stride != step:
                return False
            step *= length
        return True

    def extent(self, offset: int, strides: Sequence[int] | None) -> tuple[int, int]:
        """From the lowest byte of its elements to just past the highest."""
        if strides is None or self.nbytes == 0:
            return offset, offset + self.nbytes
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, strides, strict=True)]
        low, high = (sum(side(reach, 0) for reach in reaches) for side in (min, max))
        return offset + low, offset + high + self.dtype.itemsize


Contents: TypeAlias = Constant | Large | Layout


@dataclass(eq=False)
class Description:
    """There is one for each object, however many paths lead to it."""

    part: ParsedStream
    """Where its members are."""
    term: Any
    kind: str
    """`constant`, `container`, `array`, `object`, `product`, `adapted`, `code`, or a node's."""
    type_name: str
    contents: Contents | None = None
    items: list[Any] = field(default_factory=list)
    """The members at `[0]`, `[1]` and so on."""
    entries: dict[str, Any] = field(default_factory=dict)
    """The other members, by their step in a path: `.name` or `['key']`."""
    node: int | None = None
    """Its number in the catalog, if it is saved apart from its holders."""
    is_ordered: bool = False
    """Whether its entries have numbers too, as the fields of a named tuple do."""
    member_dicts: dict[str, Any] = field(default_factory=dict)
    """For a torch module, the terms of `_modules`, `_parameters` and `_buffers`, by name."""
    is_by_column: bool = False
    """Whether its members are those that a data frame shows, in place of its real ones."""
    arrow_type: str = ""
    """For a column that Arrow holds, its type if that has no parameters, such as `string`."""

    @property
    def is_module(self) -> bool:
        """Whether it keeps its members as a torch module does."""
        return bool(self.member_dicts)

    @property
    def length(self) -> int:
        return len(self.items) + len(self.entries)

    def members_and_program(self) -> Iterator[tuple[str, Value]]:
        """For the root or an actor, its members are followed by its process's program state."""
        yield from self.members()
        if self.term is self.part.root.term and self.part.program is not None:
            yield PROGRAM_STEP, Value(self.part, self.part.program)

    def members(self) -> Iterator[tuple[str, Value]]:
        for index, term in enumerate(self.items):
            yield f"[{index}]", Value(self.part, term)
        for step, term in self.entries.items():
            yield step, Value(self.part, term)
