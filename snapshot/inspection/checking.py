"""Finds what is malformed in streams whose checksums are right."""

from collections.abc import Mapping
from typing import Any

from snapshot.core.catalog import Catalog, Kind, Node
from snapshot.inspection.lookup import LazyPath, walk
from snapshot.inspection.members import describe, program_of
from snapshot.inspection.model import Layout
from snapshot.inspection.streams import ParsedSnapshot, Value


def root_alone(header: Mapping[str, Any], reader: Any, externals: int) -> Value:
    """Of one stream. Its externals lead to a node without state, so no other stream is read."""
    alone = Node(Kind.ROOT, "", 0, header, links=(1,) * externals)
    return ParsedSnapshot(Catalog((alone, Node(Kind.PLACEMENT_GROUP, ""))), lambda _: reader).root()


def check_stream(header: Mapping[str, Any], reader: Any, externals: int) -> None:
    """Raises `CorruptError` for whatever `inspect` would, at any depth."""
    root = root_alone(header, reader, externals)
    for start in filter(None, (root, program_of(describe(root)))):
        for _, value in walk(LazyPath(), start):
            if isinstance(layout := value.contents, Layout) and layout.view is not None:
                with layout.part.explaining():
                    blob, offset, strides = layout.part.table.place(layout.view)
                    first, last = layout.extent(offset, strides)
                    if not 0 <= first <= last <= layout.part.size(blob):
                        raise ValueError("an array lies outside its blob")
