"""What a stash remembers of its policy's survey, and where it keeps each leaf's bytes."""

import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from snapshot._native import checksum, memory_at
from snapshot.codec import MemoryReader
from snapshot.population.policies.survey import Outline, Survey


@dataclass(frozen=True)
class Likeness:
    outline: Outline
    scalars: bytes
    checksums: list[bytes]
    blobs: list[int] | None
    """For each leaf, a blob with the same bytes. None unless all are tensors of its own."""

    @classmethod
    def of(cls, survey: Survey, reader: MemoryReader) -> Self:
        checksums = list(map(checksum_of, survey.leaves))
        blobs = None
        # Nothing tells whether an array's memory is the policy's own, to be overwritten.
        has_arrays = any(isinstance(leaf, np.ndarray) for leaf in survey.leaves)
        if not (survey.has_products or survey.borrows or has_arrays):
            numbers = {checksum(reader.blob(n)): n for n in range(len(reader.sizes))}
            if numbers.keys() >= set(checksums):
                blobs = [numbers[each] for each in checksums]
        return cls(survey.outline, survey.scalars, checksums, blobs)

    @classmethod
    def at(cls, survey: Survey, blobs: list[int]) -> Self:
        """For leaves whose blobs are known."""
        return cls(survey.outline, survey.scalars, list(map(checksum_of, survey.leaves)), blobs)

    def matches(self, survey: Survey) -> bool:
        return (
            self.scalars == survey.scalars
            and self.outline is survey.outline
            and all(map(bytes.__eq__, self.checksums, map(checksum_of, survey.leaves)))
        )

    def fits(self, survey: Survey) -> bool:
        return self.blobs is not None and self.outline is survey.outline

    def impose(self, survey: Survey, reader: MemoryReader) -> None:
        """Overwrite a graph that this fits."""
        survey.set_scalars(self.scalars)
        self.fill(survey.leaves, reader)

    def fill(self, leaves: list[Any], reader: MemoryReader) -> None:
        for tensor, number in zip(leaves, self.blobs or (), strict=True):
            if tensor.is_cpu:
                memory_of(tensor)[:] = reader.blob(number)
            else:
                host = sys.modules["torch"].empty_like(tensor, device="cpu")
                memory_of(host)[:] = reader.blob(number)
                tensor.detach().copy_(host)


def checksum_of(leaf: Any) -> bytes:
    if isinstance(leaf, np.ndarray):
        return checksum(leaf.reshape(-1).view(np.uint8))
    host = leaf if leaf.is_cpu else leaf.detach().cpu()
    return checksum(memory_of(host))


def memory_of(tensor: Any) -> memoryview:
    """Valid while the tensor lives. `numpy()` knows no bfloat16, and forbids a later resize."""
    return memory_at(tensor.data_ptr(), tensor.nbytes)
