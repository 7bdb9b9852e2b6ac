"""`select=`: a snapshot whose root is one of its values, and which needs only what that needs."""

from dataclasses import replace
from typing import Any

from snapshot import inspection
from snapshot.core.catalog import Kind, Node
from snapshot.core.reseeding import KEY as RESEED
from snapshot.core.reseeding import with_reseed
from snapshot.inspection.slicing import narrow
from snapshot.pipeline.source import LoadSource


def select(source: LoadSource, path: str) -> LoadSource:
    """The other nodes keep their numbers: a restore starts only those that the root reaches."""
    _, value = inspection.find(
        inspection.ParsedSnapshot(source.catalog, source.reader).root(), path
    )
    narrowed = narrow(value, path)
    part = source.catalog.nodes[0].part
    header = narrowed.header
    if reseed := source.catalog.nodes[0].header.get(RESEED):
        header = with_reseed(header, reseed[0], path)
    root = Node(Kind.ROOT, "", part, header, narrowed.links)

    def reader(number: int) -> Any:
        return narrowed.reader if number == part else source.reader(number)

    catalog = replace(source.catalog, nodes=(root, *source.catalog.nodes[1:]))
    return replace(source, catalog=catalog, reader=reader)
