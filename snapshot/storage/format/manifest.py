"""The three sections that describe a snapshot: summary, contents and tables."""

import itertools
import struct
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import msgpack

from snapshot.storage.errors import Malformed
from snapshot.storage.format import file_names, limits
from snapshot.storage.format.labels import check_labels, check_metadata
from snapshot.storage.format.lineage import Lineage

SIZE_BYTES = 8
ENTRY_BYTES = 41

_LAST_MICROSECOND = 253_402_300_799_000_000  # of the year 9999, where datetime ends


@dataclass(frozen=True)
class Pack:
    """A file of chunks."""

    name: str
    size: int


@dataclass(frozen=True)
class Part:
    """What one process wrote for one list of blobs."""

    sizes: bytes
    """A little-endian uint64 for each blob."""
    chunks: bytes
    """An entry for each chunk. End to end, the chunks' bytes are the blobs' bytes."""
    new_packs: tuple[Pack, ...] = ()
    """Until a store's commit: the packs of this write, numbered on from those of the base."""
    draft: str = ""
    """Until the commit: the draft that it was written for."""

    def blob_sizes(self) -> tuple[int, ...]:
        return struct.unpack(f"<{len(self.sizes) // SIZE_BYTES}Q", self.sizes)

    def shape(self) -> tuple[int, int, int]:
        blobs = self.blob_sizes()
        return len(blobs), len(self.chunks) // ENTRY_BYTES, sum(blobs)


@dataclass(frozen=True)
class Summary:
    """All that listing and pruning need."""

    id: int
    step: int | None
    rising_since: int
    """From this id to this snapshot's own, each step is higher than the one before."""
    metadata: dict[str, Any]
    written_bytes: int
    """Of new chunks, as stored."""
    packs: tuple[Pack, ...]
    parts: tuple[tuple[int, int, int], ...]
    """Each part's number of blobs, of chunks and of bytes."""
    created: int = field(default_factory=lambda: time.time_ns() // 1000)
    """Microseconds since 1970, UTC."""
    lineage: Lineage = field(default_factory=Lineage)
    has_parity: bool = False
    """Whether all of its packs do."""

    def encode(self) -> bytes:
        if excess := self._excess():
            raise ValueError(f"the snapshot {excess}; save it as several snapshots")
        packs = [(pack.name, pack.size) for pack in self.packs]
        return pack_map({**vars(self), "packs": packs, "lineage": self.lineage.to_plain()})

    @classmethod
    def decode(cls, data: bytes) -> Self:
        fields = unpack_map(data, "summary")
        try:
            summary = cls(
                id=_count(fields["id"]),
                step=None if fields["step"] is None else _count(fields["step"]),
                rising_since=_count(fields["rising_since"]),
                metadata=check_metadata(fields["metadata"]),
                written_bytes=_count(fields["written_bytes"]),
                packs=tuple(itertools.starmap(_pack, fields["packs"])),
                parts=tuple((_count(a), _count(b), _count(c)) for a, b, c in fields["parts"]),
                created=_count(fields["created"], _LAST_MICROSECOND),
                lineage=Lineage.from_plain(fields.get("lineage")),
                has_parity=fields.get("has_parity") is True,
            )
        except (KeyError, TypeError, ValueError) as error:
            raise Malformed(f"has a malformed summary: {error!r:.200}") from error
        if excess := summary._excess():
            raise Malformed(excess)
        return summary

    def _excess(self) -> str | None:
        for noun, count, limit in (
            ("parts", len(self.parts), limits.PARTS),
            ("packs", len(self.packs), limits.PACKS),
            ("bytes", sum(size for _, _, size in self.parts), limits.TOTAL_BYTES),
        ):
            if count > limit:
                return f"holds {count:,} {noun} and the limit is {limit:,}"
        return None


def encode_sections(
    summary: Summary, contents: Mapping[str, Any], parts: Sequence[Part]
) -> list[bytes]:
    tables = b"".join([*(part.sizes for part in parts), *(part.chunks for part in parts)])
    sections = {"summary": summary.encode(), "contents": pack_map(contents)}
    for name, data in sections.items():
        if len(data) > limits.ITEMS:  # a shorter one cannot be past any count
            try:
                unpack_map(data, name)
            except Malformed as error:
                raise ValueError(f"the snapshot {error}; save it as several snapshots") from None
    return [*sections.values(), tables]


def pack_map(fields: Mapping[str, Any]) -> bytes:
    return msgpack.packb(fields, unicode_errors="surrogatepass")


def unpack_map(data: bytes, section: str) -> dict[str, Any]:
    containers = itertools.count(1)

    def counted(container: object) -> object:
        if next(containers) > limits.CONTAINERS:
            raise ValueError(f"more than {limits.CONTAINERS:,} lists and maps")
        return container

    try:
        # Unpacking allocates each list at its declared length. A dry run, which allocates
        # nothing, first shows that the items are really there.
        dry_run = msgpack.Unpacker(max_buffer_size=max(len(data), 1))
        dry_run.feed(data)
        dry_run.skip()
        fields = msgpack.unpackb(
            data,
            strict_map_key=False,
            unicode_errors="surrogatepass",
            max_array_len=limits.ITEMS,
            max_map_len=limits.ITEMS,
            list_hook=counted,
            object_hook=counted,
        )
    except (msgpack.UnpackException, OverflowError, TypeError, ValueError) as error:
        reason = str(error)[:100] or type(error).__name__
        raise Malformed(f"has a malformed or oversized {section} section: {reason}") from error
    if not isinstance(fields, dict):
        raise Malformed(f"has a malformed {section} section: it is not a map")
    return fields


def _count(value: object, limit: int = 2**63 - 1) -> int:
    if type(value) is not int or not 0 <= value <= limit:
        raise ValueError(f"a number is not an integer from 0 to {limit}")
    return value


@lru_cache(maxsize=4096, typed=True)
def _pack(name: str, size: int) -> Pack:
    """A store's manifests list much the same packs."""
    return Pack(_pack_name(name), _count(size))


def _pack_name(name: str) -> str:
    if not file_names.PACK_NAME.fullmatch(name):
        raise ValueError(f"{name[:80]!r} is not the name of a pack")
    return name


def check_commit(
    draft: str, parts: Sequence[Part], step: object, metadata: object, *, ended: bool
) -> tuple[int | None, dict[str, Any]]:
    """Return the labels as they are stored. `draft` is the name that its own parts carry."""
    labels = check_labels(step, metadata)
    if ended:
        raise ValueError("this draft has ended")
    if any(part.draft != draft for part in parts):
        raise ValueError("a part was written for another draft")
    return labels
