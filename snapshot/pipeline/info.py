"""What a snapshot says of itself, without loading it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from snapshot.core.catalog import Catalog, Kind, Node
from snapshot.errors import Notice, Problem
from snapshot.storage import Parent, StoredSnapshot


@dataclass(frozen=True)
class ActorInfo:
    """One actor of a snapshot."""

    path: str
    """The shortest way to it from the saved object, such as `population[3].solver`."""
    class_name: str
    """The name of its class, without the module."""
    options: dict[str, Any]
    """Its Ray options."""
    total_bytes: int
    """The size of its own state."""
    guarantee: str
    """`cut`, `safepoint`, `between-calls`, `between-awaits` or `unguarded`."""
    module: str = ""
    """The module that defines its class."""

    @classmethod
    def of(cls, node: Node, part_sizes: Sequence[int]) -> Self:
        module, _, name = node.class_name.rpartition(":")
        size = 0 if node.part is None else part_sizes[node.part]
        return cls(node.path, name, copy.deepcopy(dict(node.options)), size, node.guarantee, module)


@dataclass(frozen=True)
class SnapshotInfo:
    """One committed snapshot."""

    id: int
    """The number of its commit: in a store, a higher one is newer."""
    step: int | None
    """Its label in a store."""
    metadata: dict[str, Any]
    created: datetime
    """In UTC."""
    total_bytes: int
    """The size of all the state that it holds."""
    written_bytes: int
    """What its save wrote, after reuse and compression."""
    actors: tuple[ActorInfo, ...]
    losses: tuple[Problem, ...] = ()
    """State that the save warned it could not capture."""
    warnings: tuple[Notice, ...] = ()
    """What else a resumed program may lack, each under the name of its warning."""
    seconds: float | None = field(default=None, compare=False)
    """How long the save took. In a listing, up to its commit."""
    pause_seconds: float | None = field(default=None, compare=False)
    """For how much of that the caller was held up."""
    abandoned: bool = False
    """A rewind has left it out of the store's history."""
    parent: Parent | None = None
    """In a fork: the `path`, `step` and `id` of the snapshot that the store began from."""
    config: dict[str, Any] | None = None
    """The run's `config=`, flat and as plain data."""

    @classmethod
    def of(cls, stored: StoredSnapshot, abandoned: bool = False) -> Self:
        catalog, sizes = catalog_of(stored), stored.part_sizes
        seconds, pause_seconds = catalog.durations or (None, None)
        return cls(
            stored.id,
            stored.step,
            dict(stored.metadata or {}),
            stored.created,
            stored.total_bytes,
            stored.written_bytes,
            tuple(ActorInfo.of(node, sizes) for node in catalog.nodes if node.kind is Kind.ACTOR),
            catalog.all_losses,
            catalog.notices,
            seconds,
            pause_seconds,
            abandoned,
            stored.summary.lineage.parent,
            copy.deepcopy(catalog.loop.get("config")),
        )

    def __repr__(self) -> str:
        from snapshot.pipeline import display

        return display.info_as_text(self)

    def _repr_html_(self) -> str:
        from snapshot.pipeline import display

        return display.info_as_html(self)


def catalog_of(stored: StoredSnapshot) -> Catalog:
    return Catalog.from_contents(stored.contents, len(stored.part_sizes))
