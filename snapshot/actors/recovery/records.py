"""Tells the cluster where actors with `recover=True` will find their state after a crash."""

import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import ray

from snapshot.actors import class_registry
from snapshot.actors.restore import ordering
from snapshot.actors.restore.coordinator import ResolvedCode
from snapshot.actors.transfer import PackedCode
from snapshot.core.catalog import Catalog, Kind
from snapshot.pipeline.source import Locator
from snapshot.ray_compat import (
    actor_handles,
    gcs,
    if_imported,
    object_refs,
    this_worker,
)
from snapshot.storage import Vanished


@dataclass
class _Posted:
    """A recovery record that this process has put in the cluster's key-value store."""

    actors: set[bytes]
    """Those that would recover from it."""
    shared: list[ray.ObjectRef]
    """What it lends out, which must live as long as it does."""
    connection: object = field(default_factory=this_worker.connection_id)


_posted: dict[bytes, _Posted] = {}
"""This process's records, by key."""


@dataclass(frozen=True)
class Record:
    """A snapshot, and what stood for its nodes in this cluster when it was saved or loaded."""

    locator: Locator
    code: PackedCode
    map_location: Any
    actors: dict[int, tuple[bytes, bytes]]
    """Each one's id, and a loan of its handle."""
    shared: dict[int, tuple[Any, ...]]
    groups: dict[int, bytes]


@dataclass(frozen=True)
class LiveNodes:
    """What stands for a catalog's nodes in this cluster."""

    catalog: Catalog
    built: dict[int, Any]
    find_code: Callable[[list[int]], ResolvedCode]
    """For those nodes at least."""
    map_location: Any = None

    def publish(self, locator: Locator) -> None:
        handles = self._of_kind(Kind.ACTOR)
        recovering = [number for number, each in handles.items() if class_registry.recovers(each)]
        if not recovering:
            return
        needed: dict[int, int] = {}
        for number in recovering:
            needed |= ordering.heights(self.catalog, number, needed)
        code = self.find_code(list(needed))
        code = replace(code, bindings={n: b for n, b in code.bindings.items() if n in needed})
        shared = {n: ray.put(each) for n, each in self._of_kind(Kind.SHARED).items() if n in needed}
        record = Record(
            locator,
            PackedCode.of(code),
            self.map_location,
            {
                n: (actor_handles.actor_id(h), actor_handles.lend_handle(h))
                for n, h in handles.items()
            },
            {number: object_refs.lend_ref(ref) for number, ref in shared.items()},
            {n: group.id.binary() for n, group in self._of_kind(Kind.PLACEMENT_GROUP).items()},
        )
        key = b"record/" + os.urandom(16)
        gcs.post(key, if_imported.cloudpickle_in_use().dumps(record))
        _posted[key] = _Posted({record.actors[n][0] for n in recovering}, list(shared.values()))
        for identity in _posted[key].actors:
            gcs.post(b"recover/" + identity, key)
        _withdraw_outdated(key)

    def _of_kind(self, kind: Kind) -> dict[int, Any]:
        nodes = self.catalog.nodes
        return {n: each for n, each in self.built.items() if nodes[n].kind is kind}


def _withdraw_outdated(newest: bytes) -> None:
    for key, posted in list(_posted.items()):
        if posted.connection is not this_worker.connection_id():
            del _posted[key]
        elif key != newest:
            others = posted.actors - _posted[newest].actors
            posted.actors = {each for each in others if gcs.actor_state(each) != "DEAD"}
            if not posted.actors:
                gcs.withdraw(key)
                del _posted[key]


def find(identity: bytes) -> Record | None:
    key = gcs.fetch(b"recover/" + identity)
    if key is None:
        return None
    if (data := gcs.fetch(key)) is None:
        raise Vanished("the record of its snapshot has just been replaced")
    return pickle.loads(data)
