"""Makes the stored bytes of bad chunks again, from parity or from other chunks of the store."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

from snapshot import _native
from snapshot.storage import parity
from snapshot.storage.backends.base import Backend
from snapshot.storage.chunks import (
    PATCH,
    RAW,
    SECTOR_BYTES,
    Chunk,
    is_whole,
    read_past_errors,
    unless_damaged,
)
from snapshot.storage.format import file_names
from snapshot.storage.format.manifest import Pack

Copy = Callable[[], bytes | None]
"""Gives the right stored bytes of one chunk, unless what it reads has failed meanwhile."""

_Entries = tuple[Chunk, ...]
"""One chunk, or a base and its patch."""

_MOST_SUCCESSORS = 8
_MOST_SPLICED = 32
"""A splice mends one bad sector, and so does nothing for the many chunks of a lost pack."""


def find(
    backend: Backend,
    bad: Collection[Chunk],
    with_parity: Collection[Pack],
    tables: Callable[[], Iterable[Sequence[Chunk]]],
) -> dict[Chunk, Copy]:
    """For each bad chunk that has one, its copy. `tables()` gives all tables, newest first."""
    from_parity = {c: partial(parity.rebuilt, backend, c) for c in bad if c.pack in with_parity}
    copies: dict[Chunk, Copy] = {chunk: copy for chunk, copy in from_parity.items() if copy()}
    if len(copies) == len(bad):
        return copies
    damaged: set[_Entries] = {(chunk,) for chunk in bad if chunk.codec != PATCH}
    for table in tables():
        damaged.update(each for each in _patched(table) if any(chunk in bad for chunk in each))
    wanted: dict[bytes, list[_Entries]] = {}
    for entries in damaged:
        wanted.setdefault(entries[-1].hash, []).append(entries)
    tried = set(damaged)
    for table in tables():
        whole = ((chunk,) for chunk in table if chunk.codec != PATCH)
        for source in {
            each for each in (*whole, *_patched(table)) if each[-1].hash in wanted
        } - tried:
            tried.add(source)
            for entries in wanted[source[-1].hash]:
                for chunk in (each for each in entries if each in bad and each not in copies):
                    if (copy := partial(_stored_bytes, backend, source, entries, chunk))():
                        copies[chunk] = copy
        if len(copies) == len(bad):
            return copies
    rest = sorted(chunk for chunk in bad if chunk.codec == RAW and chunk not in copies)
    for chunk, successors in _successors(set(rest[:_MOST_SPLICED]), tables()):
        spliced = (partial(_spliced, backend, chunk, each) for each in successors)
        if mended := next((each for each in spliced if each()), None):
            copies[chunk] = mended
    return copies


def _successors(
    bad: set[Chunk], tables: Iterable[Sequence[Chunk]]
) -> Iterator[tuple[Chunk, list[Chunk]]]:
    """What may have taken each one's place: the nearest new chunks after its last snapshot."""
    for later, table in pairwise(tables) if bad else ():
        if not (last_used := bad.intersection(table)):
            continue
        bad = bad - last_used
        old = {chunk.hash for chunk in table}
        places = {chunk: n for n, chunk in _numbered(table) if chunk in last_used}
        new = [(n, chunk) for n, chunk in _numbered(later) if chunk.hash not in old]
        for chunk, place in places.items():
            alike = ((abs(n - place), each) for n, each in new if each.length == chunk.length)
            yield chunk, [each for _, each in heapq.nsmallest(_MOST_SUCCESSORS, alike)]


def _numbered(table: Sequence[Chunk]) -> Iterator[tuple[int, Chunk]]:
    return enumerate(chunk for chunk in table if chunk.codec != PATCH)


def _spliced(backend: Backend, chunk: Chunk, successor: Chunk) -> bytes | None:
    """A raw chunk with one block or sector from a later version, in which that has not changed."""
    damaged = read_past_errors(backend, chunk.pack, chunk.offset, chunk.offset + chunk.length)
    with unless_damaged():
        later = _decoded(backend, (successor,))
        for size, first in (
            (_native.PATCH_BLOCK_BYTES, 0),
            (SECTOR_BYTES, -(chunk.offset % SECTOR_BYTES)),
        ):
            for at in range(first, chunk.length, size):
                start, stop = max(at, 0), at + size
                if damaged[start:stop] != later[start:stop]:
                    data = b"".join((damaged[:start], later[start:stop], damaged[stop:]))
                    if is_whole(chunk, data):
                        return data
    return None


def _patched(table: Sequence[Chunk]) -> Iterator[_Entries]:
    return (pair for pair in pairwise(table) if pair[1].codec == PATCH)


def _stored_bytes(
    backend: Backend, source: _Entries, damaged: _Entries, chunk: Chunk
) -> bytes | None:
    """Those of `chunk`, one of `damaged`, which decodes to the same bytes as `source`.

    The source may be stored in another way, as with `compress=False`.
    """

    def stored(chunk: Chunk) -> bytes:
        return read_past_errors(
            backend, chunk.pack, chunk.offset, chunk.offset + chunk.stored_length
        )

    data: bytes | None
    with unless_damaged():
        if source[-1][3:] == chunk[3:]:
            data = stored(source[-1])
        elif chunk.codec == PATCH:
            data = _native.patch_between(_decoded(backend, damaged[:1]), _decoded(backend, source))
        elif len(damaged) == 2:
            data = _native.base_behind(_decoded(backend, source), stored(damaged[1]), stored(chunk))
        else:
            data = _decoded(backend, source)
            data = data if chunk.codec == RAW else _compressed(data)
        return data if data and is_whole(chunk, data) else None
    return None


def _decoded(backend: Backend, entries: _Entries) -> bytes:
    table = _native.ChunkTable(b"".join(chunk.entry(n) for n, chunk in enumerate(entries)))
    source = backend.source([file_names.pack(chunk.pack.name) for chunk in entries])
    return source.read_bytes(table, 0, entries[0].length, None)


class _Collector(bytearray):
    """A sink that keeps what it is given."""

    def put(self, data: bytes) -> tuple[int, int]:
        self.extend(data)
        return 0, len(self) - len(data)

    def finish(self) -> list[int]:
        return [len(self)]


def _compressed(data: bytes) -> bytes:
    sink = _native.Sink.remote(stored := _Collector())
    writer = _native.Writer(sink, None, threads=1, compress=True, staged=False, first_pack=0)
    writer.add([[memoryview(data)]], None)
    writer.finish(None)
    return bytes(stored)
