"""Deduplication: which chunks of the newest snapshot a save may point to instead of writing.

Planning that also scrubs a share of the old chunks, and repacks those in packs that are small
or mostly waste.
"""

import errno
from collections.abc import Mapping
from dataclasses import dataclass

from snapshot import _native
from snapshot.errors import CorruptError
from snapshot.storage.backends.base import Backend
from snapshot.storage.blobs import CHUNK_BYTES
from snapshot.storage.damage import damaged_packs, record_damage
from snapshot.storage.format import file_names
from snapshot.storage.stored_snapshot import StoredSnapshot

_SCRUB_SAVES = 256
"""Each save rereads one part in this many of its base, so all of it comes round."""
_LEAST_SCRUB = 1 << 20
_MOST_SCRUB = 64 << 20

_SMALL_WRITE_CHUNKS = 512
_WHOLE_PACK = 2**63
_NEGLIGIBLE_WASTE = 1 << 20
_TIERS = ((64 << 10, 4), (CHUNK_BYTES, 16))
"""For each tier of small packs: its limit in live bytes, and after how many saves it is merged."""


@dataclass(frozen=True)
class DedupPlan:
    """Small enough for a write handle: each writer reads the base's chunk table for itself."""

    base: int
    pack_count: int
    repack: tuple[tuple[int, int], ...]
    """Pack numbers, each with the offset below which its chunks are written afresh."""
    has_damage: bool = False
    small_parts: bytes | None = None
    """If the base has large parts, the checksum of the entries of its others."""

    def index(self, backend: Backend, most_chunks: int | None) -> _native.ChunkIndex | None:
        """For a write of at most so many chunks. A small one leaves the large parts unread."""
        try:
            base = StoredSnapshot.open_manifest(backend, self.base)
            if self.small_parts and most_chunks is not None and most_chunks <= _SMALL_WRITE_CHUNKS:
                entries = base.unchecked_entries(_small_parts(base))
                if _native.checksum(entries) != self.small_parts:
                    return None
            else:
                entries = base.entries()
            return _native.ChunkIndex(entries, dict(self.repack))
        except (CorruptError, FileNotFoundError):
            return None  # writing everything is always right


def _small_parts(base: StoredSnapshot) -> list[int]:
    counts = (chunks for _, chunks, _ in base.summary.parts)
    return [part for part, chunks in enumerate(counts) if chunks <= 4 * _SMALL_WRITE_CHUNKS]


def plan_dedup(base: StoredSnapshot) -> DedupPlan | None:
    """Check a share of `base`, and leave out the packs that are damaged or mostly dead."""
    try:
        table = base.chunk_table()
    except CorruptError:
        return None
    live = {number: used for number, (used, _) in table.usage().items()}
    damaged = _scrub(base, table, sum(live.values()))
    repack = _to_repack(base, live) | dict.fromkeys([*_to_merge(base, live), *damaged], _WHOLE_PACK)
    offsets = tuple(table.offsets_after(repack).items()) if repack else ()
    small, checksum = _small_parts(base), None
    if len(small) < len(base.summary.parts):
        checksum = _native.checksum(base.unchecked_entries(small))
    return DedupPlan(base.id, len(base.summary.packs), offsets, bool(damaged), checksum)


def _scrub(base: StoredSnapshot, table: _native.ChunkTable, live_bytes: int) -> list[int]:
    """The packs that are marked as damaged, have the wrong size, or fail in this save's share."""
    backend, packs = base.origin.backend, base.summary.packs
    marked = damaged_packs(backend)
    files = [file_names.pack(pack.name) for pack in packs]
    sizes = backend.sizes(files)
    damaged = [n for n, pack in enumerate(packs) if pack.name in marked or sizes[n] != pack.size]

    share_bytes = min(max(live_bytes // _SCRUB_SAVES, _LEAST_SCRUB), _MOST_SCRUB)
    share = table.share(base.id, max(live_bytes // share_bytes, 1))
    source = backend.source(files)
    while True:
        try:
            source.verify(share.without(damaged), None)
            break
        except _native.PackDamage as damage:
            damaged.append(damage.args[0])
        except OSError as error:
            if backend.remote or error.errno != errno.EIO:
                raise
            damaged.append([backend.locate(file) for file in files].index(error.filename))
    for number in damaged:
        if packs[number].name not in marked:
            record_damage(backend, packs[number])
    return damaged


def _to_repack(base: StoredSnapshot, live: Mapping[int, int]) -> dict[int, int]:
    """Live bytes to copy out of the emptiest packs, so that the dead ones can go.

    Nothing moves while the waste is under half of what is live: in a ring buffer, packs die whole
    without help. Then a hundredth moves a save, and only when the waste exceeds what is live does
    as much move as it takes.
    """
    sizes = [pack.size for pack in base.summary.packs]
    live_bytes = sum(live.values())
    waste = sum(sizes) - live_bytes
    budget = live_bytes // 100 + 1
    moves = {}
    for number in sorted(live, key=lambda number: live[number] / sizes[number]):
        if waste <= max(live_bytes // 2, _NEGLIGIBLE_WASTE) or 2 * live[number] > sizes[number]:
            break
        if waste <= live_bytes and budget <= 0:
            break
        moves[number] = live[number] if waste > live_bytes else min(live[number], budget)
        budget -= moves[number]
        waste -= sizes[number] - live[number]
    return moves


def _to_merge(base: StoredSnapshot, live: Mapping[int, int]) -> list[int]:
    """An append-only history would otherwise keep a pack of each save in use, for ever.

    This counts saves and not packs: each process writes its own, so those of one save stay apart.
    """
    merged, least = [], 0
    for limit, most_saves in _TIERS:
        tier = [number for number, size in live.items() if least <= size < limit]
        saves = {file_names.first_id(base.summary.packs[number].name) for number in tier}
        merged += tier if len(saves) >= most_saves else []
        least = limit
    return merged
