"""Reads past a bad sector of a pack that was written with `redundancy=True`. It writes no pack."""

from collections.abc import Callable, Sequence

from snapshot import _native
from snapshot.storage.backends.base import Backend
from snapshot.storage.chunks import Chunk, chunks_of, is_whole, read_past_errors
from snapshot.storage.format.manifest import Pack


def rebuilt(backend: Backend, chunk: Chunk) -> bytes | None:
    """Its stored bytes. None if its pack has no parity, or more damage than that makes up for."""
    start = max(chunk.offset - _native.PARITY_REACH, 0)
    stop = min(chunk.offset + _native.PARITY_REACH, chunk.pack.size)
    region = read_past_errors(backend, chunk.pack, start, stop)
    return _native.rebuild_chunk(chunk.entry(), region, chunk.offset - start)


def mending_source(
    backend: Backend,
    packs: Sequence[Pack],
    table: _native.ChunkTable,
    on_rebuilt: Callable[[Pack], None],
) -> _native.Source:
    """A slow source for that table, which rebuilds each bad chunk that it meets, if it can."""
    by_pack: dict[Pack, set[Chunk]] = {}
    for chunk in chunks_of(packs, table.renumbered({n: n for n in range(len(packs))})):
        by_pack.setdefault(chunk.pack, set()).add(chunk)

    def fetch(number: int, offset: int, length: int) -> bytearray:
        data = bytearray(read_past_errors(backend, packs[number], offset, offset + length))
        for chunk in by_pack[packs[number]]:
            place = slice(start := chunk.offset - offset, start + chunk.stored_length)
            if start >= 0 and place.stop <= length and not is_whole(chunk, bytes(data[place])):
                if (stored := rebuilt(backend, chunk)) is None:
                    continue  # The read fails if it needs this one.
                data[place] = stored
                on_rebuilt(chunk.pack)
        return data

    return _native.Source.remote(fetch, 1)
