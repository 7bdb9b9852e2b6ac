"""Saves and loads a graph that stays encoded inside another, such as a stashed policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from snapshot.codec.code.resolve import Bindings
from snapshot.codec.context import DecodeContext
from snapshot.codec.memory.layout import MemoryLayout
from snapshot.codec.readers import MemoryReader
from snapshot.core.reseeding import with_reseed
from snapshot.errors import Notice, Problem
from snapshot.stream_format import stream
from snapshot.stream_format.header import Header


@dataclass(frozen=True, eq=False, repr=False)
class EncodedGraph:
    """The data of a `Frozen`. Ray pickles it without copying its blobs."""

    reader: MemoryReader
    header: dict[str, Any]
    bindings: Bindings
    externals: Sequence[object]
    """Live objects that it refers to: Ray's handles and refs, and classes that have no name."""
    external_paths: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    losses: Sequence[Problem] = ()
    map_location: Any = field(default=None)
    notices: Sequence[Notice] = ()

    @property
    def nbytes(self) -> int:
        return sum(self.reader.sizes)

    def reduce(self, outer: Header, memory: MemoryLayout) -> tuple[Any, ...]:
        """As a value in another stream, whose blobs and needs then include its own.

        Names that are bound here to something else go into that stream as what they stand for.
        So after a load with renames, the next snapshot needs none.
        """
        needs, bound = Header.from_plain(self.header), self.bindings
        objects = {name: bound.lookup(name) for name in bound.aliases} | bound.objects
        outer.names |= needs.names - objects.keys()
        outer.versions |= {
            n: v for n, v in needs.versions.items() if n not in objects
        } | outer.versions
        outer.rules |= {rule for rule in needs.rules if rule[0] not in bound.rules}
        outer.bytecode |= {entry for entry in needs.bytecode if entry[0] not in objects}
        outer.libraries |= needs.libraries
        blobs = [memory.add_blob(self.reader.blob(i)) for i in range(len(self.reader.sizes))]
        described = (self.header, blobs, objects, bound.rules, list(self.external_paths))
        return stream.frozen, (*described, *self.externals)


class FrozenBuilder:
    """The stream's constructor for such a graph: the inverse of `EncodedGraph.reduce`."""

    def __init__(self, context: DecodeContext) -> None:
        self._context = context
        self._numbers = count()

    def frozen(
        self,
        header: dict[str, Any],
        blobs: list[int],
        objects: dict[str, Any],
        rules: dict[str, Any],
        paths: list[str],
        *externals: object,
    ) -> EncodedGraph:
        context = self._context
        reader = MemoryReader([context.blobs.buffer(blob) for blob in blobs])
        for blob in blobs:
            context.blobs.release(blob)
        share = context.bindings.for_header(header)
        bindings = Bindings(share.objects | objects, share.rules | rules, share.aliases)
        if context.reseed:
            seed, path = context.reseed
            header = with_reseed(header, seed, f"{path}<{next(self._numbers)}>")
        fields = (reader, header, bindings, externals, paths)
        return context.frozen_type(*fields, map_location=context.map_location)
