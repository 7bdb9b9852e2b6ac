"""Gives a damaged pack back the bytes that it was written with, from good copies of its chunks.

The pack keeps its name and its layout, so every snapshot that uses it is whole again.
"""

import errno
import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from snapshot import _native
from snapshot.errors import CorruptError
from snapshot.storage import copies
from snapshot.storage.backends.base import Backend
from snapshot.storage.chunks import (
    Chunk,
    chunks_of,
    is_whole,
    read_past_errors,
    unless_damaged,
)
from snapshot.storage.damage import damaged_packs, record_damage
from snapshot.storage.errors import NewerFormat
from snapshot.storage.format import file_names
from snapshot.storage.format.manifest import Pack
from snapshot.storage.listing import SnapshotListing
from snapshot.storage.stored_snapshot import StoredSnapshot

_PIECE_BYTES = 8 << 20


@dataclass
class Healing:
    """What one attempt found, and what it could do about it."""

    healed: set[Chunk] = field(default_factory=set)
    lost: set[Chunk] = field(default_factory=set)
    """The bad chunks of which the store has no good copy."""
    users: list[StoredSnapshot] = field(default_factory=list)
    """The snapshots that use a pack with a bad chunk, oldest first."""
    unreadable: dict[int, str] = field(default_factory=dict)
    """By id, why a manifest cannot be read."""


def heal(
    listing: SnapshotListing,
    names: Collection[str] | None = None,
    advance: Callable[[int], None] = lambda nbytes: None,
) -> Healing:
    """Check the chunks in use of these packs, by default of all, and mend those that are bad."""
    backend, outcome = listing.backend, Healing()
    marked = damaged_packs(backend)
    by_pack: dict[Pack, set[Chunk]] = {}
    users = []
    for stored, table in _snapshots(listing, names, outcome.unreadable):
        users.append(replace(stored))  # Without its tables, which are large.
        for chunk in table:
            by_pack.setdefault(chunk.pack, set()).add(chunk)

    bad: dict[Pack, set[Chunk]] = {}
    for pack, in_use in by_pack.items():
        if found := _bad_among(backend, pack, in_use):
            bad[pack] = found
        advance(pack.size)
    # A pruner deletes a manifest before its packs, so what has just been pruned is not damage.
    present = set(listing.ids())
    users = [stored for stored in reversed(users) if stored.id in present]
    outcome.users = [stored for stored in users if not bad.keys().isdisjoint(stored.summary.packs)]
    needed = {pack for stored in outcome.users for pack in stored.summary.packs}
    bad = {pack: chunks for pack, chunks in bad.items() if pack in needed}

    with_parity = {
        p for each in outcome.users if each.summary.has_parity for p in each.summary.packs
    }
    good = copies.find(
        backend,
        set[Chunk]().union(*bad.values()),
        with_parity,
        lambda: (table for _, table in _snapshots(listing, None, {})),
    )
    for pack, chunks in bad.items():
        record_damage(backend, pack)
        still_bad = chunks
        if mended := {chunk: good[chunk] for chunk in chunks & good.keys()}:
            _rewrite(backend, pack, by_pack[pack], mended, lost=chunks - mended.keys())
            still_bad = _bad_among(backend, pack, chunks)
        outcome.healed |= chunks - still_bad
        outcome.lost |= still_bad
    # Outside a repair, a pack that has just been healed stays marked until it passes once more.
    failed = {chunk.pack for chunk in outcome.lost} if names is None else bad.keys()
    cleared = {pack.name for pack in by_pack.keys() - failed if pack.name in marked or pack in bad}
    backend.delete([file_names.damage_mark(name) for name in sorted(cleared)])
    return outcome


def _snapshots(
    listing: SnapshotListing, names: Collection[str] | None, unreadable: dict[int, str]
) -> Iterator[tuple[StoredSnapshot, list[Chunk]]]:
    """Newest first, those that use any of these packs, each with its chunks in them."""
    for id in reversed(listing.ids()):
        try:
            stored = listing.open(id)
            packs = stored.summary.packs
            others = [n for n, p in enumerate(packs) if names is not None and p.name not in names]
            if names is None or len(others) < len(packs):
                _ = stored.contents
                table = stored.chunk_table().without(others)
                entries = table.renumbered({number: number for number in range(len(packs))})
                yield stored, list(chunks_of(packs, entries))
        except FileNotFoundError:
            continue
        except NewerFormat:
            raise
        except CorruptError as error:
            unreadable[id] = str(error)


def _bad_among(backend: Backend, pack: Pack, chunks: Collection[Chunk]) -> set[Chunk]:
    """By halves, since most of a damaged pack is good."""
    source, ordered = backend.source([file_names.pack(pack.name)]), sorted(chunks, key=_offset)

    def search(some: list[Chunk]) -> set[Chunk]:
        with unless_damaged():
            source.verify(_native.ChunkTable(b"".join(map(Chunk.entry, some))), None)
            return set()
        half = len(some) // 2
        return search(some[:half]) | search(some[half:]) if half else set(some)

    return search(ordered) if backend.size(file_names.pack(pack.name)) else set(chunks)


def _offset(chunk: Chunk) -> int:
    return chunk.offset


def _rewrite(
    backend: Backend,
    pack: Pack,
    in_use: set[Chunk],
    good: dict[Chunk, copies.Copy],
    lost: set[Chunk],
) -> None:
    """As a new file that takes its place, since a bad sector may refuse a write too."""
    name = file_names.pack(pack.name)

    def old(start: int, stop: int) -> Iterator[bytes]:
        for at in range(start, stop, _PIECE_BYTES):
            yield read_past_errors(backend, pack, at, min(at + _PIECE_BYTES, stop))

    def pieces() -> Iterator[bytes]:
        """Chunk by chunk, so that what cannot be read spoils no neighbour."""
        end = 0
        for chunk in sorted(in_use, key=_offset):
            if chunk.offset < end:
                continue
            yield from old(end, chunk.offset)
            end = chunk.offset + chunk.stored_length
            data = good[chunk]() if chunk in good else b"".join(old(chunk.offset, end))
            if data is None or not (chunk in good or chunk in lost or is_whole(chunk, data)):
                raise OSError(errno.EIO, "A chunk has failed while its pack was healed", name)
            yield data
        yield from old(end, pack.size)

    folder = name.rpartition("/")[0]
    leftovers = [each for each in backend.list(folder) if each.startswith("heal")]
    backend.delete([f"{folder}/{each}" for each in leftovers])
    letters = "".join(secrets.choice("abcdefghijklmnop") for _ in range(16))
    backend.replace(name, pieces(), f"{folder}/heal{letters}.tmp")


def heal_marked(listing: SnapshotListing) -> Healing | None:
    """Where that is housekeeping, which a store that is full or read-only must not make fail."""
    with suppress(OSError):
        if marked := damaged_packs(listing.backend):
            return heal(listing, marked)
    return None
