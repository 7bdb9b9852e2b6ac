"""Cuts one value out of its part, as a smaller part that the decoder reads like any other.

Blobs, views and externals keep their numbers. Those that the value does not reach become empty.
"""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgpack

from snapshot._native import Term
from snapshot.errors import RestoreError
from snapshot.inspection.members import describe
from snapshot.inspection.model import Layout
from snapshot.inspection.partial_reader import PartialReader, Window
from snapshot.inspection.streams import FROZEN_EXTERNALS, ParsedStream, Value
from snapshot.storage import ALIGNMENT
from snapshot.stream_format import stream
from snapshot.stream_format.header import program_needs

_BY_KEY: tuple[str, ...] = ("named", "function", "code", "local_class")
_BY_KEY += ("rule", "factory", "product", "rebuilt", "allocated")
_WATCHED = [*_BY_KEY, "fill_by_rule", "array", "tensor", "buffer", "external", "frozen", "into"]


@dataclass(frozen=True)
class Narrowed:
    """If the value is inside a frozen graph, the part's root is that graph, narrowed in turn."""

    header: dict[str, Any]
    reader: PartialReader
    links: tuple[int, ...]


def narrow(value: Value, path: str) -> Narrowed:
    cut = _StreamSelection(value, path)
    while (holder := cut.part.holder) is not None:
        cut = _StreamSelection(holder, path, cut)
    links = cut.part.parts.catalog.nodes[cut.part.node].links
    with cut.part.explaining():
        # A link that is not used still needs a node, and one that is built anyway costs nothing.
        last = max(cut.externals, default=-1)
        used = tuple(links[n if n in cut.externals else last] for n in range(last + 1))
    return Narrowed(cut.header, PartialReader(cut.part.reader, cut.windows, cut.replaced), used)


@dataclass
class _StreamSelection:
    """The share of one stream. Its blobs go by the reader's numbers."""

    value: Value
    path: str
    inner: "_StreamSelection | None" = None
    """For a frozen graph, the share of it that is wanted."""
    externals: set[int] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    """Of the names, rules and bytecode that it uses."""
    windows: dict[int, Window] = field(default_factory=dict)
    replaced: dict[int, bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.part, root = self.value
        self._views: set[int] = set()
        self._blobs: set[int] = set()
        with self.part.explaining():
            if type(root) is Term:
                substitutes = self._substitutes(root)
                for call in self.part.terms.calls(root, _WATCHED, [], substitutes):
                    self._note(call)
                opcodes = self.part.terms.slice(root, substitutes, set())
            else:
                opcodes = _opcodes(root)
            self.header = _narrow_header(program_needs(self.part.header), self.keys)
            self.replaced[self.part.blob(stream.STREAM_BLOB)] = _stream(self.part, opcodes)
            self.replaced[self.part.blob(stream.TABLE_BLOB)] = self._table()

    def _substitutes(self, frozen: Term) -> dict[tuple[int, int], bytes]:
        """Drop from a frozen graph's arguments what only the rest of it needs."""
        if self.inner is None:
            return {}
        arguments = self.part.operands(frozen)[1]
        _, _, objects, rules, _, *externals = self.part.operands(arguments)
        unused = set(range(len(externals))) - self.inner.externals
        substitutes = {(arguments.id, FROZEN_EXTERNALS + n): pickle.NONE for n in unused}
        substitutes[arguments.id, 0] = _opcodes(self.inner.header)
        for change in (*self.part.changes(objects), *self.part.changes(rules)):
            for position, key in list(enumerate(self.part.operands(change)))[1::2]:
                if key not in self.inner.keys:
                    substitutes[change.id, position + 1] = pickle.NONE
        return substitutes

    def _note(self, call: Term) -> None:
        part = self.part
        if call.kind == "persistent":
            self._widen(part.operands(part.operands(call)[0])[1])
            return
        arguments = part.arguments(call)
        if call.constructor in _BY_KEY:
            self.keys.add(arguments[0])
        elif call.constructor == "fill_by_rule":
            self.keys.add(part.operands(arguments[1])[0])
        elif call.constructor == "buffer":
            self._widen(arguments[0])
        elif call.constructor == "external":
            self.externals.add(arguments[0])
        elif call.constructor == "frozen":
            self._note_frozen(call, *map(part.plain, arguments[:2]))
        elif call.constructor == "into":
            actor = part.parts.catalog.nodes[part.node].path
            raise RestoreError(
                f"{self.path} cannot be loaded alone: it refers back to the actor that it is in. "
                f"Select that actor, {actor!r}, or a value further in"
            )
        elif arguments[0] is not None:
            self._note_view(call)

    def _note_frozen(self, call: Term, header: Mapping[str, Any], blobs: list[int]) -> None:
        if self.inner is not None and call is self.value.term:
            self.keys |= self.inner.keys
            self.windows |= self.inner.windows
            self.replaced |= self.inner.replaced
            return
        self.keys.update(header["names"], (e[0] for e in (*header["rules"], *header["bytecode"])))
        for blob in blobs:
            self._widen(blob)

    def _note_view(self, call: Term) -> None:
        layout = describe(Value(self.part, call)).contents
        assert isinstance(layout, Layout) and layout.view is not None
        self._views.add(layout.view)
        blob, offset, strides = self.part.table.place(layout.view)
        # The size of another package's dtype is only a guess from its name.
        if layout.device is None and not _is_numpys(layout.dtype.description):
            self._widen(blob)
        else:
            start, stop = layout.extent(offset, strides)
            self._widen(blob, Window(start - start % ALIGNMENT, stop))

    def _widen(self, blob: int, window: Window | None = None) -> None:
        self._blobs.add(blob)
        start, stop = window or (0, self.part.size(blob))
        before = self.windows.get(self.part.blob(blob), Window(start, stop))
        if not 0 <= start <= stop <= self.part.size(blob):
            raise ValueError("an array lies outside its blob")
        self.windows[self.part.blob(blob)] = Window(
            min(start, before.start), max(stop, before.stop)
        )

    def _table(self) -> bytes:
        table, blobs = self.part.table, self.part.blobs
        places: list[Any] = [None] * (max(self._views, default=-1) + 1)
        for view in self._views:
            blob, offset, strides = table.place(view)
            places[view] = (blob, offset - self.windows[blobs[blob]].start, strides)
        entries: dict[str, Any] = table.blob_lists()
        gaps = [entry for entry in entries.pop("gaps", ()) if entry[0] in self._views]
        lists = {key: sorted(self._blobs.intersection(each)) for key, each in entries.items()}
        return msgpack.packb({"places": places, "gaps": gaps, **lists})


def _is_numpys(description: Any) -> bool:
    return type(description) in (str, dict)


def _narrow_header(header: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    return {
        **header,
        "names": [name for name in header["names"] if name in keys],
        "versions": {name: version for name, version in header["versions"].items() if name in keys},
        "rules": [rule for rule in header["rules"] if rule[0] in keys],
        "bytecode": [entry for entry in header["bytecode"] if entry[0] in keys],
        "in_place": None,
    }


def _stream(part: ParsedStream, value: bytes) -> bytes:
    top = _opcodes({"generators": None, "next_hook": part.top.get("next_hook", 0)})
    start = pickle.PROTO + bytes([stream.PROTOCOL])
    return b"".join([start, top, _opcodes("value"), value, pickle.SETITEM, pickle.STOP])


def _opcodes(plain: object) -> bytes:
    """Those that push plain data, with no frames, and no use of the memo that a slice numbers."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol=3)
    pickler.fast = True
    pickler.dump(plain)
    return file.getvalue()[len(pickle.PROTO) + 1 : -len(pickle.STOP)]
