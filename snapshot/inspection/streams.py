"""The streams of a snapshot, each parsed when it is first needed, and the ways between them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from snapshot._native import Term, Terms
from snapshot.core.catalog import Catalog, Kind, Node
from snapshot.errors import ROOT, CorruptError, SnapshotError
from snapshot.stream_format import stream
from snapshot.stream_format.header import Header
from snapshot.stream_format.table import LazyTable

if TYPE_CHECKING:
    from snapshot.inspection.model import Description
    from snapshot.storage.blobs import Reader

STREAM_BYTES = 1 << 30
"""The longest stream or table that is read. Bulk data is in neither."""
FROZEN_EXTERNALS = 5
"""Where the externals start among the arguments of `frozen`."""

# An honest stream has each term looked at a few times. One in which a million objects share a
# state of a million entries is small, and would take a lifetime.
_WORK = 1_000_000
_WORK_PER_TERM = 32
_PLAIN_DEPTH = 32
_FIRST_DATA_BLOB = 2
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


class Value(NamedTuple):
    """One saved value: a term, and the stream that it is in."""

    part: "ParsedStream"
    term: Any
    """A `Term`, or a constant."""


class ParsedSnapshot:
    """One snapshot."""

    def __init__(self, catalog: Catalog, reader: Callable[[int], "Reader"]) -> None:
        self.catalog = catalog
        self.descriptions: dict[int, Description] = {}
        """Of nodes, by number."""
        self._reader = reader
        self._parsed: dict[int, ParsedStream] = {}
        numbers = [node.part for node in catalog.nodes if node.part is not None]
        if len(set(numbers)) < len(numbers):
            raise CorruptError("the manifest's catalog gives one part to several nodes")

    def root(self, node: int = 0) -> Value:
        if node not in self._parsed:
            described = self.catalog.nodes[node]
            assert described.part is not None
            reader = self._reader(described.part)
            blobs = range(len(reader.sizes))
            self._parsed[node] = ParsedStream(self, node, described.header, reader, blobs)
        return self._parsed[node].root


class ParsedStream:
    """One stream: a node's own, or that of a frozen graph somewhere inside it."""

    def __init__(
        self,
        parts: ParsedSnapshot,
        node: int,
        header: Mapping[str, Any],
        reader: "Reader",
        blobs: Sequence[int],
        holder: Value | None = None,
    ) -> None:
        self.parts, self.node, self.header, self.reader = parts, node, header, reader
        self.blobs = blobs
        """For each of its own blob numbers, the reader's."""
        self.holder = holder
        """The call of `frozen` that it comes from."""
        self.descriptions: dict[int, Description] = {}
        self.class_names: dict[int, str | None] = {}
        """By the id of the class's term, which a population's members share."""
        self._frozen: dict[int, ParsedStream] = {}
        self._frozen_blobs: dict[int, list[int]] = {}
        self._lent_blobs: set[int] = set()
        with self.explaining():
            Header.from_plain(header)
            self.terms = Terms(self._read(stream.STREAM_BLOB))
            self._work_left = _WORK + _WORK_PER_TERM * len(self.terms)
            for module, name in map(self.operands, self.terms.globals()):
                if module != stream.MODULE or not stream.is_constructor(name):
                    raise ValueError(f"it calls {module}.{name}, which this version does not know")
            top = self.entries(self.terms.root())
            self.top = {key: value for key, value in top if type(key) is str}
            self.root = Value(self, self.top["value"])

    def explaining(self) -> "_Explaining":
        """Around code that takes the stream's word for the form of something."""
        return _Explaining(self)

    def malformed(self, error: Exception) -> CorruptError:
        path = self.parts.catalog.nodes[self.node].path or ROOT
        reason = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        return CorruptError(f"the stream of {path} is malformed: {reason[:200]}")

    def spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise ValueError("it uses the same values too often to be read in bounded time")

    def operands(self, term: Term) -> list[Any]:
        operands = self.terms.operands(term)
        self.spend(len(operands) + 1)
        return operands

    def changes(self, term: Term) -> list[Term]:
        if changes := self.terms.changes(term):
            self.spend(len(changes))
        return changes

    def arguments(self, call: Term) -> list[Any]:
        return self.operands(self.operands(call)[1])

    def items(self, term: Term) -> list[Any]:
        """Of a tuple, a list or a set, or those that are added to an instance."""
        items, work = self.terms.items(term)
        self.spend(work)
        return items

    def entries(self, term: Term) -> list[tuple[Any, Any]]:
        """Of a dict, or those that are set on an instance."""
        entries, work = self.terms.entries(term)
        self.spend(work)
        return entries

    def plain(self, term: Any, depth: int = _PLAIN_DEPTH) -> Any:
        """Constants in lists, tuples and dicts of strings, as themselves. Other terms stay."""
        if type(term) is not Term or term.kind not in ("tuple", "list", "dict"):
            return term
        if depth == 0:
            raise ValueError("a description is nested too deeply")
        if term.kind == "dict":
            return {k: self.plain(v, depth - 1) for k, v in self.entries(term) if type(k) is str}
        items = [self.plain(item, depth - 1) for item in self.items(term)]
        return items if term.kind == "list" else tuple(items)

    def blob(self, number: int) -> int:
        """The reader's number for one of this stream's blobs."""
        if type(number) is not int or not 0 <= number < len(self.blobs):
            raise ValueError("it names a blob that is not there")
        return self.blobs[number]

    def size(self, number: int) -> int:
        return self.reader.sizes[self.blob(number)]

    @cached_property
    def program(self) -> Term | None:
        """The dict of the program state. None if there is none."""
        if "program" not in self.header:
            return None
        with self.explaining():
            (entries,) = self.arguments(self.top["program"])
            return entries if is_a(entries, "dict") else None

    @cached_property
    def table(self) -> LazyTable:
        return LazyTable(self._read(stream.TABLE_BLOB))

    def frozen(self, call: Term) -> "ParsedStream":
        if call.id not in self._frozen:
            header, blobs = self.plain(self.arguments(call)[0]), self.frozen_blobs(call)
            holder = Value(self, call)
            self._frozen[call.id] = ParsedStream(
                self.parts, self.node, header, self.reader, blobs, holder
            )
        return self._frozen[call.id]

    def frozen_blobs(self, call: Term) -> list[int]:
        """The reader's numbers for them."""
        if call.id not in self._frozen_blobs:
            numbers = self.items(self.arguments(call)[1])
            blobs = [self.blob(number) for number in numbers]
            # Or a graph could hold itself, or a million graphs one long stream.
            for number in numbers:
                if number < _FIRST_DATA_BLOB or number in self._lent_blobs:
                    raise ValueError("a frozen graph has a blob that is not its own")
                self._lent_blobs.add(number)
            self._frozen_blobs[call.id] = blobs
        return self._frozen_blobs[call.id]

    def external(self, call: Term) -> Value | int:
        """What a call of `external` means: a node's number, or a value of the holder's stream."""
        (number,) = self.arguments(call)
        if self.holder is None:
            return self.parts.catalog.nodes[self.node].links[number]
        outer, frozen = self.holder
        return Value(outer, outer.arguments(frozen)[FROZEN_EXTERNALS:][number])

    def _read(self, number: int) -> bytes:
        if self.size(number) > STREAM_BYTES:
            raise ValueError(f"it is longer than the limit of {STREAM_BYTES:,} bytes")
        return self.reader.read_bytes(self.blob(number))


class _Explaining:
    """Not a `contextmanager`, which would be a tenth of the time that describing a value takes."""

    def __init__(self, part: ParsedStream) -> None:
        self._part = part

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, _MALFORMED) and not isinstance(error, SnapshotError):
            raise self._part.malformed(error) from error


def is_a(term: Any, *kinds: str) -> bool:
    return type(term) is Term and term.kind in kinds


def constructor_of(term: Any) -> str | None:
    return term.constructor if type(term) is Term else None


def parse_alone(header: Mapping[str, Any], reader: Any) -> ParsedStream:
    """One stream without its snapshot, so its externals lead nowhere."""
    catalog = Catalog((Node(Kind.ROOT, "", 0, header),))
    return ParsedSnapshot(catalog, lambda _: reader).root().part
