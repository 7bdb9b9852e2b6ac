"""A buffer's rows, for a process on the node that holds them."""

import os
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from snapshot._native import Ring
from snapshot.population.replay.columns import Array
from snapshot.population.replay.lifeline import Lifeline, current_node
from snapshot.population.replay.schema import Schema
from snapshot.storage import CHUNK_BYTES, Tracked


@dataclass(frozen=True)
class Address:
    """What another process needs to attach to a buffer."""

    schema: Schema
    id: bytes
    """The same in every process that holds this buffer, and never used for another."""
    name: int
    """What the operating system calls the memory."""

    def within(self, timeout: float | None) -> Self:
        """The same buffer, for calls that wait no longer than `timeout` either."""
        if timeout is None or (self.schema.timeout is not None and self.schema.timeout <= timeout):
            return self
        return replace(self, schema=replace(self.schema, timeout=timeout))


class Status(NamedTuple):
    """How full a buffer is."""

    stored: int
    next_index: int
    max_priority: float
    used_image_bytes: int


class LocalRows:
    """A buffer's rows, for a process on the buffer's own node."""

    def __init__(self, ring: Ring, address: Address) -> None:
        self.ring = ring
        self.address = address
        self.add_plain_row = ring.add_plain_row
        self._lifeline = Lifeline(ring)

    @classmethod
    def create(cls, schema: Schema, seed: int | None) -> Self:
        key = np.random.SeedSequence(seed).generate_state(8).astype("<u4").tobytes()
        id = os.urandom(16)
        ring = Ring.create(schema, CHUNK_BYTES, id, key)
        return cls(ring, Address(schema, id, ring.name))

    @classmethod
    def attach(cls, address: Address) -> Self:
        return cls(Ring.attach(address.schema, CHUNK_BYTES, address.id, address.name), address)

    @property
    def node(self) -> str | None:
        return current_node()

    @property
    def lifeline(self) -> Any:
        return self._lifeline.ref()

    def status(self) -> Status:
        return Status(*self.ring.status())

    def add(self, columns: list[Array], priorities: Array | None) -> int:
        return self.ring.add(len(columns[0]), columns, priorities)

    def sample(self, count: int, beta: float) -> dict[str, Array]:
        batch = self._allocate(count)
        columns = list(batch.values())
        if self.address.schema.alpha is None:
            self.ring.sample_uniform(count, columns)
        else:
            weights = batch["weights"] = np.empty(count, np.float32)
            indexes = batch["indexes"] = np.empty(count, np.uint64)
            self.ring.sample_prioritized(beta, columns, indexes, weights)
        return batch

    def read_all(self) -> dict[str, Array]:
        while True:  # Goes round again only if the buffer is cleared between the two calls.
            count = self.status().stored
            batch = self._allocate(count)
            if self.ring.read_first(count, list(batch.values())):
                return batch

    def update_priorities(self, indexes: Array, priorities: Array) -> None:
        self.ring.update_priorities(indexes, priorities)

    def clear(self) -> None:
        self.ring.clear()

    def image(self, timeout: float | None = None) -> Tracked:
        """The whole state, borrowed. Storage locks the ring for as long as it reads."""
        address = self.address.within(timeout)
        locker = self if address is self.address else LocalRows.attach(address)
        used = locker.status().used_image_bytes
        stamps = memoryview(self.ring.stamps()).cast("Q")[: -(-used // CHUNK_BYTES)]
        data = memoryview(self.ring.image())[:used]
        return Tracked(data, self.address.id, stamps, hold=lambda: closing(locker.ring.hold()))

    def copy_image(self) -> Array:
        image = self.image()
        with image.hold():
            return np.frombuffer(image.data, np.uint8).copy()

    def _allocate(self, count: int) -> dict[str, Any]:
        return {f.name: np.empty((count, *f.shape), f.dtype) for f in self.address.schema.fields}
