"""An encoded graph that is kept in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from registry.rules import Rule
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.memory.layout import MemoryLayout
from snapshot.codec.readers import Blobs, MemoryReader
from snapshot.errors import Problem, UnserializableError
from snapshot.stream_format import stream
from snapshot.stream_format.header import Header

Reuse = Callable[[Rule, tuple[Any, ...], dict[str, Any]], object | None]
"""Asked before a rule makes an object, with a recipe's arguments. It may give one to overwrite."""


@dataclass(frozen=True, eq=False, repr=False)
class Frozen:
    """A copy of a graph that never changes. Ray pickles it without copying its blobs."""

    reader: MemoryReader
    header: dict[str, Any]
    bindings: Bindings
    externals: Sequence[object]
    """Live objects that it refers to: Ray's handles and refs, and classes that have no name."""
    external_paths: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    losses: Sequence[Problem] = ()
    map_location: Any = field(default=None)

    @property
    def nbytes(self) -> int:
        return sum(self.reader.sizes)

    def thaw(
        self,
        into: object = None,
        *,
        externals: Sequence[object] | None = None,
        reuse: Reuse | None = None,
    ) -> Any:
        """A new graph, with its hooks run. `externals` replaces the live ones, in their order."""
        from snapshot.codec.decoding import decode

        if self.problems:
            raise UnserializableError(self.problems)
        decoded = decode(
            self.reader,
            self.header,
            self.bindings,
            externals=self.externals if externals is None else externals,
            into=into,
            map_location=self.map_location,
            reuse=reuse,
        )
        try:
            decoded.run_hooks()
        except BaseException:
            decoded.discard()
            raise
        decoded.restore_generators()
        return decoded.value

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

    @classmethod
    def rebuild(
        cls,
        source: Blobs,
        outer: Bindings,
        map_location: Any,
        header: dict[str, Any],
        blobs: list[int],
        objects: dict[str, Any],
        rules: dict[str, Any],
        external_paths: list[str],
        *externals: object,
    ) -> Self:
        """The inverse of `reduce`."""
        reader = MemoryReader([source.buffer(blob) for blob in blobs])
        for blob in blobs:
            source.release(blob)
        share = outer.for_header(header)
        bindings = Bindings(share.objects | objects, share.rules | rules, share.aliases)
        return cls(reader, header, bindings, externals, external_paths, map_location=map_location)
