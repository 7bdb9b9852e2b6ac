"""Puts the shards of a `DTensor` together. See "Sharded tensors" in docs/stream-format.md."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

from snapshot.inspection.dtypes import shape_of
from snapshot.inspection.model import Description, Layout
from snapshot.inspection.tensors import UnreadableTensor, dense
from snapshot.inspection.torch_modules import member, plain_member

_SPLITS = ("Shard", "StridedShard")


def is_dtensor(value: Description) -> bool:
    return value.kind == "adapted" and {".local", ".placements"} <= value.entries.keys()


@dataclass(frozen=True)
class _Shard:
    """What one rank has saved of a tensor."""

    local: Layout
    shape: tuple[int, ...]
    placements: list[list[Any]]
    mesh: list[Any]
    coordinate: tuple[int, ...] | None

    @classmethod
    def of(cls, value: Description) -> Self:
        local = member(value, "local")
        assert local is not None
        shape, placements, mesh, coordinate = (
            plain_member(value, name) for name in ("shape", "placements", "mesh", "coordinate")
        )
        place = None if coordinate is None else shape_of(coordinate)
        return cls(dense(local), shape_of(shape), placements, mesh, place)

    @property
    def form(self) -> tuple[Any, ...]:
        """What is the same on all ranks."""
        return self.shape, self.placements, self.mesh, self.local.dtype

    @property
    def mesh_shape(self) -> list[int]:
        shape, level = [], self.mesh
        while type(level) is list:
            shape.append(len(level))
            level = level[0]
        return shape

    def rank_at(self, coordinate: Sequence[int]) -> int:
        level: Any = self.mesh
        for index in coordinate:
            level = level[index]
        return int(level)


def rank_of(values: Iterable[Description]) -> int | None:
    """The rank that has saved these values, if one of them is a shard."""
    for value in filter(is_dtensor, values):
        with value.part.explaining(), suppress(UnreadableTensor):
            if (shard := _Shard.of(value)).coordinate is not None:
                return shard.rank_at(shard.coordinate)
    return None


def assembled(value: Description, of_rank: Callable[[int], Description]) -> Layout:
    """The whole tensor. `of_rank` gives the same tensor as another rank has saved it."""
    with value.part.explaining():
        own = _Shard.of(value)
        for kind, *_ in own.placements:
            if kind not in (*_SPLITS, "Replicate"):
                raise UnreadableTensor(
                    f"has the placement {kind}, whose whole value only torch can compute"
                )
        home = own.coordinate or (0,) * len(own.placements)
        axes = zip(own.placements, own.mesh_shape, home, strict=True)
        ranges = [range(size) if kind in _SPLITS else [at] for (kind, *_), size, at in axes]
        shards = []
        for coordinate in product(*ranges):
            rank = own.rank_at(coordinate)
            shard = own if coordinate == own.coordinate else _same_tensor(of_rank(rank), own)
            if shard is None or shard.coordinate != coordinate:
                raise UnreadableTensor(f"is sharded, and rank {rank} has another tensor there")
            if shard.local.nbytes:
                shards.append((_place(shard), shard.local))
        if sum(math.prod(local.shape) for _, local in shards) != math.prod(own.shape):
            raise UnreadableTensor(f"has shards that do not make up its shape, {list(own.shape)}")
        if len(shards) == 1:
            return shards[0][1]
        return Layout(value.part, own.local.dtype, own.shape, device="cpu", shards=shards)


def _same_tensor(value: Description, like: _Shard) -> _Shard | None:
    shard = _Shard.of(value) if is_dtensor(value) else None
    return shard if shard and shard.form == like.form else None


def _place(shard: _Shard) -> tuple[int | Sequence[int], ...]:
    """For each axis, the first index of the shard, or all of them if they are not one block."""
    place: list[int | Sequence[int]] = []
    for axis, (length, own) in enumerate(zip(shard.shape, shard.local.shape, strict=True)):
        blocks = _blocks(shard, axis, length)
        if sum(map(len, blocks)) != own:
            raise UnreadableTensor("is split otherwise than its placements say")
        if len(blocks) > 1 and own > sum(shard.local.part.reader.sizes):
            raise ValueError("a shard has more rows than there are bytes")
        place.append(blocks[0].start if len(blocks) == 1 else [i for b in blocks for i in b])
    return tuple(place)


def _blocks(shard: _Shard, axis: int, length: int) -> list[range]:
    """Each placement splits what those before it have left, as `torch.chunk` does."""
    assert shard.coordinate is not None
    blocks = [range(length)]
    placements = zip(shard.placements, shard.mesh_shape, shard.coordinate, strict=True)
    for (kind, *details), count, index in placements:
        if kind not in _SPLITS or details[0] % len(shard.shape) != axis:
            continue
        total = sum(map(len, blocks))
        groups = details[1] if kind == "StridedShard" else 1
        if groups > 1 and total % (groups * count):
            raise UnreadableTensor(
                "is a strided shard of uneven parts, whose order torch alone knows"
            )
        size = -(-total // (groups * count))
        shard.local.part.spend(groups * len(blocks))
        starts = [(group * count + index) * size for group in range(groups)]
        blocks = [each for start in starts for each in _cut(blocks, start, start + size)]
    return blocks


def _cut(blocks: Sequence[range], start: int, stop: int) -> list[range]:
    """That slice of their concatenation."""
    pieces = []
    for block in blocks:
        pieces.append(block[max(start, 0) : max(stop, 0)])
        start, stop = start - len(block), stop - len(block)
    return [piece for piece in pieces if piece]
