"""The fixed start of a snapshot file or a manifest, which locates and checksums the rest."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from snapshot._native import checksum
from snapshot.storage.errors import Malformed
from snapshot.storage.format import limits

MAGIC = b"\x89RAYSNAP"
FORMAT_VERSION = 2
"""The one that is written. All earlier ones are read."""

_SECTION_LIMITS = {
    "summary": limits.SUMMARY_BYTES,
    "contents": limits.CONTENTS_BYTES,
    "tables": limits.TABLES_BYTES,
}
_PREAMBLE_BYTES = 16
_BODY = struct.Struct("<Q" + "Q16s" * len(_SECTION_LIMITS))
_SEAL_AT = _PREAMBLE_BYTES + _BODY.size
HEADER_BYTES = _SEAL_AT + 16


class UnknownVersion(Malformed):
    """The preamble is whole and names a later format."""


def preamble(version: int = FORMAT_VERSION) -> bytes:
    """The same in every version. Its own checksum tells a later format from a flipped bit."""
    start = MAGIC + version.to_bytes(4, "little")
    return start + checksum(start)[:4]


@dataclass(frozen=True)
class Section:
    """The place and the checksum of a summary, the contents or the tables."""

    name: str
    offset: int
    size: int
    digest: bytes

    def check(self, data: bytes) -> None:
        if checksum(data) != self.digest:
            raise Malformed(f"is altered: its {self.name} section fails its checksum")


@dataclass(frozen=True)
class FileHeader:
    """The parsed start of a snapshot file or a manifest."""

    data_bytes: int
    """Of the chunks between the header and the sections. A store's manifest has none."""
    summary: Section
    contents: Section
    tables: Section
    seal: bytes
    """The header's own checksum. It covers the others, and so identifies the snapshot."""

    @property
    def file_bytes(self) -> int:
        return self.tables.offset + self.tables.size

    @classmethod
    def decode(cls, start: bytes, file_bytes: int) -> Self:
        """Parse the first bytes of a file, and hold them against its size."""
        _check_frame(start[:HEADER_BYTES])
        data_bytes, *fields = _BODY.unpack_from(start, _PREAMBLE_BYTES)
        offset = HEADER_BYTES + data_bytes
        sections = []
        for (name, limit), size, digest in zip(
            _SECTION_LIMITS.items(), fields[::2], fields[1::2], strict=True
        ):
            if size > limit:
                raise Malformed(f"has a {name} section of {size:,} bytes; the limit is {limit:,}")
            sections.append(Section(name, offset, size, digest))
            offset += size
        if file_bytes < offset:
            raise Malformed(f"is cut off: it has {file_bytes:,} of its {offset:,} bytes")
        if file_bytes > offset:
            raise Malformed(f"is altered: {file_bytes - offset:,} bytes follow its end")
        summary, contents, tables = sections
        return cls(data_bytes, summary, contents, tables, start[_SEAL_AT:HEADER_BYTES])


def encode_header(data_bytes: int, sections: Sequence[bytes]) -> bytes:
    fields: list[int | bytes] = []
    for (name, limit), section in zip(_SECTION_LIMITS.items(), sections, strict=True):
        if len(section) > limit:
            raise ValueError(
                f"the snapshot's {name} would take {len(section):,} bytes and the limit is "
                f"{limit:,}; save it as several snapshots"
            )
        fields += [len(section), checksum(section)]
    sealed = preamble() + _BODY.pack(data_bytes, *fields)
    return sealed + checksum(sealed)


def _check_frame(header: bytes) -> None:
    """Tell a whole header from a foreign, a cut-off, an altered and a newer one."""
    version = int.from_bytes(header[len(MAGIC) : len(MAGIC) + 4], "little")
    if version > FORMAT_VERSION and header.startswith(preamble(version)):
        raise UnknownVersion(
            f"has the newer format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}; upgrade ray-snapshot"
        )
    body, seal = header[_PREAMBLE_BYTES:_SEAL_AT], header[_SEAL_AT:]
    known = map(preamble, range(FORMAT_VERSION, 0, -1))
    sealed = next((start for start in known if checksum(start + body) == seal), None)
    if sealed and header.startswith(sealed):
        return
    if not header:
        raise Malformed("is empty: it was cut off, or is not a snapshot")
    if not sealed and not MAGIC.startswith(header[: len(MAGIC)]):
        raise Malformed(f"is not a snapshot: it starts with {header[: len(MAGIC)]!r}")
    if len(header) < HEADER_BYTES:
        raise Malformed(f"is cut off: it ends after {len(header)} bytes, inside its header")
    raise Malformed("is altered: its header fails its checksum")
