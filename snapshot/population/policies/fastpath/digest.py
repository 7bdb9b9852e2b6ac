"""What a stash keeps of its policy's scan, outside the object store."""

import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from snapshot._native import checksum
from snapshot.codec import MemoryReader
from snapshot.population.policies.fastpath.memory import checksum_of, memory_of
from snapshot.population.policies.fastpath.structure import Scan, Structure


@dataclass(frozen=True)
class ContentDigest:
    """Tells whether a live policy equals a stashed one, and which blob holds each leaf."""

    structure: Structure
    scalars: bytes
    checksums: list[bytes]
    blobs: list[int] | None
    """For each leaf, a blob with the same bytes. None unless all are tensors of its own."""

    @classmethod
    def of(cls, scan: Scan, reader: MemoryReader) -> Self:
        checksums = list(map(checksum_of, scan.leaves))
        blobs = None
        # Nothing tells whether an array's memory is the policy's own, to be overwritten.
        has_arrays = any(isinstance(leaf, np.ndarray) for leaf in scan.leaves)
        if not (scan.borrows or has_arrays):
            numbers = {checksum(reader.blob(n)): n for n in range(len(reader.sizes))}
            if numbers.keys() >= set(checksums):
                blobs = [numbers[each] for each in checksums]
        return cls(scan.structure, scan.scalars, checksums, blobs)

    @classmethod
    def at(cls, scan: Scan, blobs: list[int]) -> Self:
        """For leaves whose blobs are known."""
        return cls(scan.structure, scan.scalars, list(map(checksum_of, scan.leaves)), blobs)

    def matches(self, scan: Scan) -> bool:
        return (
            self.scalars == scan.scalars
            and self.structure is scan.structure
            and all(map(bytes.__eq__, self.checksums, map(checksum_of, scan.leaves)))
        )

    def fits(self, scan: Scan) -> bool:
        """Whether the two policies differ only in scalars and the bytes of tensors."""
        return self.blobs is not None and self.structure is scan.structure

    def overwrite(self, scan: Scan, reader: MemoryReader) -> None:
        """Give the stashed contents to a graph that this fits."""
        scan.set_scalars(self.scalars)
        self.fill(scan.leaves, reader)

    def fill(self, leaves: list[Any], reader: MemoryReader) -> None:
        for tensor, number in zip(leaves, self.blobs or (), strict=True):
            if tensor.is_cpu:
                memory_of(tensor)[:] = reader.blob(number)
            else:
                host = sys.modules["torch"].empty_like(tensor, device="cpu")
                memory_of(host)[:] = reader.blob(number)
                tensor.detach().copy_(host)
