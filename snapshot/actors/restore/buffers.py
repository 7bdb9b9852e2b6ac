"""Puts each buffer that came from the object store back there, once, for all who held it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import ray

from snapshot.codec.memory.object_store import ObjectStoreBuffer
from snapshot.core.catalog import Catalog, Kind
from snapshot.ray_compat import object_refs


@dataclass(frozen=True)
class BufferAddress:
    """One of the buffers of an object. An actor is sent this in place of the bytes."""

    ref: ray.ObjectRef
    number: int

    def fetch(self, timeout: float | None) -> np.ndarray:
        """The array keeps the memory for as long as it lives, with or without the ref."""
        return np.frombuffer(object_refs.buffers_of(self.ref, timeout)[self.number], np.uint8)


class RestoredBuffers:
    """Replaces the private copies in `built` by views of the object store."""

    def __init__(self, catalog: Catalog, built: dict[int, Any], timeout: float | None) -> None:
        self._nodes, self._built, self._timeout = catalog.nodes, built, timeout
        self._in_refs = {n for node in self._nodes if node.kind is Kind.REF for n in node.links}
        self._private: set[int] = set()
        self.addresses: dict[int, BufferAddress] = {}

    def note(self, number: int) -> None:
        """For each value, once it is built. A buffer that is in a ref's value goes with that."""
        node = self._nodes[number]
        if node.kind is Kind.BUFFER:
            self._private.add(number)
            if number not in self._in_refs:
                self._put(number)
        elif node.kind is Kind.REF and (wanted := self._private.intersection(node.links)):
            self._find(wanted, self._built[number])

    def put_the_rest(self) -> None:
        for number in sorted(self._private):
            self._put(number)

    def _put(self, number: int) -> None:
        if ray.is_initialized():  # Or else there is nobody to share with.
            self._move(number, BufferAddress(ray.put(self._built[number]), 0))

    def _find(self, wanted: set[int], ref: ray.ObjectRef) -> None:
        by_identity = {ObjectStoreBuffer.of(self._built[n]).identity: n for n in wanted}
        for place, buffer in enumerate(object_refs.buffers_of(ref, self._timeout)):
            if (number := by_identity.pop(ObjectStoreBuffer.of(buffer).identity, None)) is not None:
                self._move(number, BufferAddress(ref, place))

    def _move(self, number: int, address: BufferAddress) -> None:
        self._private.remove(number)
        self.addresses[number] = address
        self._built[number] = address.fetch(self._timeout)
