"""Makes the stored bytes of bad chunks again, from parity or from other chunks of the store."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

from snapshot import _native
from snapshot.storage import parity
from snapshot.storage.backends.base import Backend
from snapshot.storage.chunks import PATCH, RAW, Chunk, is_whole, read_past_errors, unless_damaged
from snapshot.storage.format import file_names
from snapshot.storage.format.manifest import Pack

Copy = Callable[[], bytes | None]
"""Gives the right stored bytes of one chunk, unless what it reads has failed meanwhile."""

_Entries = tuple[Chunk, ...]
"""One chunk, or a base and its patch."""


def find(
    backend: Backend,
    bad: Collection[Chunk],
    with_parity: Collection[Pack],
    tables: Callable[[], Iterable[Sequence[Chunk]]],
) -> dict[Chunk, Copy]:
    """For each bad chunk that has one, its copy. `tables()` gives those of every snapshot."""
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
            break
    return copies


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
