"""Single chunks, for the slow paths that deal with damage. All else passes whole tables around."""

import errno
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from snapshot import _native
from snapshot.storage.backends.base import Backend
from snapshot.storage.format import file_names
from snapshot.storage.format.manifest import Pack

RAW, ZSTD, PATCH = range(3)
"""The codecs."""

SECTOR_BYTES = 4096
_ENTRY = struct.Struct("<16sQIIIIB")


class Chunk(NamedTuple):
    """An entry of a chunk table, with its pack in place of a number."""

    hash: bytes
    offset: int
    pack: Pack
    length: int
    stored_length: int
    check: int
    codec: int

    def entry(self, pack_number: int = 0) -> bytes:
        """By default for a source whose only pack is its own."""
        return _ENTRY.pack(self.hash, self.offset, pack_number, *self[3:])


@contextmanager
def unless_damaged() -> Iterator[None]:
    try:
        yield
    except (_native.PackDamage, FileNotFoundError):
        pass
    except OSError as error:
        if error.errno != errno.EIO:
            raise


def is_whole(chunk: Chunk, stored: bytes) -> bool:
    return _native.rebuild_chunk(chunk.entry(), stored[: chunk.stored_length], 0) is not None


def chunks_of(packs: Sequence[Pack], entries: bytes) -> Iterator[Chunk]:
    for hash, offset, number, *rest in _ENTRY.iter_unpack(entries):
        yield Chunk(hash, offset, packs[number], *rest)


def read_past_errors(backend: Backend, pack: Pack, start: int, stop: int) -> bytes:
    """With zeros for each sector that cannot be read, and for what is missing."""
    data = b""
    try:
        data = (
            backend.read(file_names.pack(pack.name), start, stop - start) if stop > start else b""
        )
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno != errno.EIO or backend.remote:
            raise
        first, last = start // SECTOR_BYTES, (stop - 1) // SECTOR_BYTES
        if first < last:
            middle = (first + last + 1) // 2 * SECTOR_BYTES
            data = read_past_errors(backend, pack, start, middle)
            data += read_past_errors(backend, pack, middle, stop)
    return bytes(data).ljust(stop - start, b"\0")
