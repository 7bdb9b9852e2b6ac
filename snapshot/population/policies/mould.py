"""What policies with one outline have in common, so that each need not go through the codec.

A mould is taken from the codec's own output, and kept only if what it encodes decodes to the same
as what it builds. So its stashes are saved and loaded like any other.
"""

import marshal
import pickle
import pickletools
import struct
import weakref
from dataclasses import dataclass, replace
from typing import Any, Self

from snapshot.codec import Frozen, MemoryReader, freeze
from snapshot.population.policies.blueprint import OPTIMIZERS, Blueprint, has_rule
from snapshot.population.policies.likeness import Likeness, memory_of
from snapshot.population.policies.scattered import Scattered
from snapshot.population.policies.survey import OpaqueError, Outline, Survey, survey
from snapshot.stream_format.stream import PROTOCOL, STREAM_BLOB, TABLE_BLOB

_USES_TO_PAY = 4
"""Taking a mould costs about as much as this many trips through the codec."""
_MOST_BYTES = 64 << 20
"""A larger policy spends its time in copying, and taking a mould needs room for three of it."""
_FIRST_MARKER = 8_262_367_190_000_000.0
"""With the whole numbers after it, stands for the scalars while the stream is taken."""

_uses: "weakref.WeakKeyDictionary[Outline, int]" = weakref.WeakKeyDictionary()
_moulds: "weakref.WeakKeyDictionary[Outline, Mould]" = weakref.WeakKeyDictionary()


def note_use(policy: object, seen: Survey) -> None:
    """Take a mould from the policy, once, if its outline keeps coming back."""
    if seen.borrows:
        return
    uses = _uses[seen.outline] = _uses.get(seen.outline, 0) + 1
    if uses == _USES_TO_PAY and (mould := Mould.of(policy, seen)):
        _moulds[seen.outline] = mould


def mould_for(outline: Outline) -> "Mould | None":
    """A class may have been given a rule since the mould was taken."""
    mould = _moulds.get(outline)
    return mould if mould and not any(map(has_rule, mould.blueprint.classes)) else None


@dataclass(frozen=True)
class Mould:
    blueprint: Blueprint
    shell: Frozen
    """Of its blobs only the table is kept."""
    pieces: list[bytes | int]
    """The stream: stretches of it, and between them the numbers of scalars."""
    blobs: list[int]
    """The blob of each leaf."""

    @classmethod
    def of(cls, policy: object, seen: Survey) -> Self | None:
        if seen.has_products or sum(leaf.nbytes for leaf in seen.leaves) > _MOST_BYTES:
            return None
        try:
            mould = cls._take(Blueprint.of(policy, seen))
            return mould if mould._reproduces(seen) else None
        except Exception:
            return None  # Only a shortcut is lost. The codec reports any fault of the policy's.

    def freeze(self, seen: Survey) -> Frozen:
        """The surveyed policy, encoded. The result borrows its memory."""
        scalars = list(map(_opcode_for, marshal.loads(seen.scalars)))
        body = b"".join([scalars[p] if isinstance(p, int) else p for p in self.pieces])
        stream = struct.pack("<cBcQ", pickle.PROTO, PROTOCOL, pickle.FRAME, len(body)) + body
        blobs: list[Any] = [stream, self.shell.reader.blob(TABLE_BLOB), *seen.leaves]
        for number, leaf in zip(self.blobs, seen.leaves, strict=True):
            blobs[number] = memory_of(leaf)
        return replace(self.shell, reader=Scattered.of(blobs))

    def build(self, likeness: Likeness, reader: MemoryReader) -> Any:
        policy, leaves = self.blueprint.build(marshal.loads(likeness.scalars))
        likeness.fill(leaves, reader)
        return policy

    @classmethod
    def _take(cls, blueprint: Blueprint) -> Self:
        """Encode a graph in which each scalar and each leaf can be told from the others."""
        markers = {_FIRST_MARKER + slot: slot for slot in range(blueprint.slots)}
        marked, leaves = blueprint.build(list(markers))
        numbers = {}
        for number, leaf in enumerate(leaves):
            stamp = number.to_bytes(4, "little")[: leaf.nbytes]
            memory_of(leaf)[: len(stamp)] = stamp
            numbers[leaf.nbytes, stamp] = number
        frozen = freeze(marked)
        reader = frozen.reader
        places = range(TABLE_BLOB + 1, len(reader.sizes))
        order = [numbers.get((reader.sizes[at], bytes(reader.blob(at)[:4])), -1) for at in places]
        pieces = _cut_at(markers, bytes(reader.blob(STREAM_BLOB)))
        if (
            frozen.losses
            or any(key != OPTIMIZERS for key, *_ in frozen.header["rules"])
            or sorted(order) != list(range(len(leaves)))
            or not set(pieces) >= set(markers.values())
        ):
            raise OpaqueError
        blobs = [at for _, at in sorted(zip(order, places, strict=True))]
        shell = replace(frozen, reader=MemoryReader([b"", reader.blob(TABLE_BLOB)]))
        return cls(blueprint, shell, pieces, blobs)

    def _reproduces(self, seen: Survey) -> bool:
        frozen, likeness = self.freeze(seen), Likeness.at(seen, self.blobs)
        copies = map(survey, (frozen.thaw(), self.build(likeness, frozen.reader)))
        return all(copy is not None and likeness.matches(copy) for copy in copies)


def _cut_at(markers: dict[float, int], stream: bytes) -> list[bytes | int]:
    """The stream's opcodes, less its framing, with the number of its scalar for each marker."""
    pieces: list[bytes | int] = []
    stretch = bytearray()
    opcodes = list(pickletools.genops(stream))
    ends = [*(start for *_, start in opcodes[1:]), len(stream)]
    for (opcode, value, start), end in zip(opcodes, ends, strict=True):
        if opcode.name == "BINFLOAT" and value in markers:
            pieces += [bytes(stretch), markers[value]]
            stretch.clear()
        elif opcode.name not in ("PROTO", "FRAME"):
            stretch += stream[start:end]
    return [*pieces, bytes(stretch)]


def _opcode_for(scalar: object) -> bytes:
    """Protocol 3 has no frames. A string is left out of the memo, whose numbers must not shift."""
    memoized = isinstance(scalar, str | bytes)
    return pickle.dumps(scalar, 3)[2 : -3 if memoized else -1]
