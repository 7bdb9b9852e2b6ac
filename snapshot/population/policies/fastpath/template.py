"""Encodes and builds policies of one structure without the codec.

A template is taken from the codec's own output, and kept only if what it encodes decodes to the
same as what it builds. So its stashes are saved and loaded like any other.
"""

import marshal
import pickle
import pickletools
import struct
import weakref
from dataclasses import dataclass, replace
from typing import Any, Self

from snapshot.codec import Frozen, MemoryReader, freeze
from snapshot.population.policies.fastpath.build_plan import BuildPlan
from snapshot.population.policies.fastpath.digest import ContentDigest
from snapshot.population.policies.fastpath.eligible import is_eligible, scan_if_eligible
from snapshot.population.policies.fastpath.memory import ScatterGatherReader, memory_of
from snapshot.population.policies.fastpath.structure import Scan, Structure, UnsupportedGraphError
from snapshot.stream_format.stream import PROTOCOL, STREAM_BLOB, TABLE_BLOB

_USES_TO_PAY = 4
"""Taking a template costs about as much as this many trips through the codec."""
_MOST_BYTES = 64 << 20
"""A larger policy spends its time in copying, and taking a template needs room for three of it."""
_FIRST_MARKER = 8_262_367_190_000_000.0
"""With the whole numbers after it, stands for the scalars while the stream is taken."""

_uses: "weakref.WeakKeyDictionary[Structure, int]" = weakref.WeakKeyDictionary()
_templates: "weakref.WeakKeyDictionary[Structure, Template]" = weakref.WeakKeyDictionary()


def note_use(policy: object, scan: Scan) -> None:
    """Take a template from the policy, once, if its structure keeps coming back."""
    if scan.borrows:
        return
    uses = _uses[scan.structure] = _uses.get(scan.structure, 0) + 1
    if uses == _USES_TO_PAY and (template := Template.of(policy, scan)):
        _templates[scan.structure] = template


def template_for(structure: Structure) -> "Template | None":
    """Asks the gate again: a class may have been given a rule since the template was taken."""
    template = _templates.get(structure)
    return template if template and is_eligible(structure) else None


@dataclass(frozen=True)
class Template:
    """A plan to build policies of one structure, and their stream with a gap for each scalar."""

    plan: BuildPlan
    metadata: Frozen
    """The header and bindings of an encoded policy. Of its blobs only the table is kept."""
    pieces: list[bytes | int]
    """The stream: stretches of it, and between them the numbers of scalars."""
    blobs: list[int]
    """The blob of each leaf."""

    @classmethod
    def of(cls, policy: object, scan: Scan) -> Self | None:
        if sum(leaf.nbytes for leaf in scan.leaves) > _MOST_BYTES:
            return None
        try:
            template = cls._take(BuildPlan.of(policy, scan))
            return template if template._reproduces(scan) else None
        except Exception:
            return None  # Only a shortcut is lost. The codec reports any fault of the policy's.

    def freeze(self, scan: Scan) -> Frozen:
        """The scanned policy, encoded. The result borrows its memory."""
        scalars = list(map(_opcode_for, marshal.loads(scan.scalars)))
        body = b"".join([scalars[p] if isinstance(p, int) else p for p in self.pieces])
        stream = struct.pack("<cBcQ", pickle.PROTO, PROTOCOL, pickle.FRAME, len(body)) + body
        blobs: list[Any] = [stream, self.metadata.reader.blob(TABLE_BLOB), *scan.leaves]
        for number, leaf in zip(self.blobs, scan.leaves, strict=True):
            blobs[number] = memory_of(leaf)
        return replace(self.metadata, reader=ScatterGatherReader.of(blobs))

    def build(self, digest: ContentDigest, reader: MemoryReader) -> Any:
        policy, leaves = self.plan.build(marshal.loads(digest.scalars))
        digest.fill(leaves, reader)
        return policy

    @classmethod
    def _take(cls, plan: BuildPlan) -> Self:
        """Encode a graph in which each scalar and each leaf can be told from the others."""
        markers = {_FIRST_MARKER + slot: slot for slot in range(plan.slots)}
        marked, leaves = plan.build(list(markers))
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
            or sorted(order) != list(range(len(leaves)))
            or not set(pieces) >= set(markers.values())
        ):
            raise UnsupportedGraphError
        blobs = [at for _, at in sorted(zip(order, places, strict=True))]
        metadata = replace(frozen, reader=MemoryReader([b"", reader.blob(TABLE_BLOB)]))
        return cls(plan, metadata, pieces, blobs)

    def _reproduces(self, scan: Scan) -> bool:
        frozen, digest = self.freeze(scan), ContentDigest.at(scan, self.blobs)
        copies = map(scan_if_eligible, (frozen.thaw(), self.build(digest, frozen.reader)))
        return all(copy is not None and digest.matches(copy) for copy in copies)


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
