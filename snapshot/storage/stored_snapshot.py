"""A committed snapshot. Opening one reads its summary; the rest is read when it is needed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, Self

from snapshot import _native
from snapshot.errors import CorruptError
from snapshot.storage.backends.base import Backend
from snapshot.storage.blobs import Buffer, Progress
from snapshot.storage.damage import UNREADABLE, SnapshotFile, is_lasting
from snapshot.storage.errors import Malformed, NewerFormat
from snapshot.storage.format import file_names
from snapshot.storage.format.header import (
    HEADER_BYTES,
    FileHeader,
    Section,
    UnknownVersion,
)
from snapshot.storage.format.manifest import (
    ENTRY_BYTES,
    SIZE_BYTES,
    Pack,
    Part,
    Summary,
    unpack_map,
)
from snapshot.storage.reader import PartReader, StoredBlob

_FIRST_READ = 16 << 10
"""Enough for most manifests' header, summary and contents to come in one request."""
_BYTES_A_TURN = 256 << 20
_MOST_TURNS = 100


@dataclass(frozen=True)
class StoredSnapshot:
    """Gives the labels, the catalog and a reader for each part of one snapshot."""

    origin: SnapshotFile
    header: FileHeader = field(repr=False)
    summary: Summary = field(repr=False)
    start: bytes = field(repr=False)
    """The first bytes of the file."""
    is_newest: bool = False
    """It was opened as its store's newest, whatever has been committed since."""

    @classmethod
    def open_file(cls, backend: Backend, name: str) -> Self:
        return cls._open(backend, name, None)

    @classmethod
    def open_manifest(cls, backend: Backend, id: int) -> Self:
        return cls._open(backend, file_names.manifest(id), id)

    @classmethod
    def _open(cls, backend: Backend, name: str, id: int | None) -> Self:
        try:
            start = backend.read_start(name, _FIRST_READ)
        except OSError as error:
            if not is_lasting(backend, name, error):
                raise
            raise CorruptError(f"{_subject(backend, name, id)} {UNREADABLE}") from None
        return cls._parse(backend, name, id, *start)

    @classmethod
    def of_manifest(cls, backend: Backend, id: int, manifest: bytes, name: str = "") -> Self:
        """For a manifest that is at hand, and that a pruner may have taken already."""
        return cls._parse(backend, name or file_names.manifest(id), id, manifest, len(manifest))

    @classmethod
    def _parse(cls, backend: Backend, name: str, id: int | None, start: bytes, size: int) -> Self:
        location = _location(backend, name, id)
        try:
            header = FileHeader.decode(start, size)
        except UnknownVersion as error:
            raise NewerFormat(f"{location} {error}") from None
        except Malformed as error:
            raise CorruptError(f"{_subject(backend, name, id)} {error}") from None
        origin = SnapshotFile(backend, name, id is not None, location, header.seal)
        with origin.explaining():
            summary = Summary.decode(_read_section(origin, header.summary, start))
            _check_summary(summary, header, id)
        return cls(replace(origin, has_parity=summary.has_parity), header, summary, start)

    def moved(self, name: str) -> Self:
        """A single file that is about to be renamed, with the contents that it has now."""
        origin = replace(self.origin, name=name, location=self.origin.backend.locate(name))
        moved = replace(self, origin=origin)
        vars(moved)["contents"] = self.contents
        return moved

    @property
    def location(self) -> str:
        return self.origin.location

    @property
    def id(self) -> int:
        return self.summary.id

    @property
    def step(self) -> int | None:
        return self.summary.step

    @property
    def metadata(self) -> dict[str, Any]:
        return self.summary.metadata

    @property
    def created(self) -> datetime:
        return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=self.summary.created)

    @property
    def part_sizes(self) -> list[int]:
        return [size for _, _, size in self.summary.parts]

    @property
    def total_bytes(self) -> int:
        """Of all blobs, before compression and reuse."""
        return sum(self.part_sizes)

    @property
    def written_bytes(self) -> int:
        """What the save added to the disk: its new chunks and its manifest."""
        return self.summary.written_bytes + self.header.file_bytes - self.header.data_bytes

    @cached_property
    def contents(self) -> dict[str, Any]:
        with self.origin.explaining():
            data = _read_section(self.origin, self.header.contents, self.start)
            return unpack_map(data, "contents")

    def reader(self, part: int) -> PartReader:
        if not 0 <= part < len(self.summary.parts):
            raise IndexError(f"{self.location} has no part {part}")
        size_starts, chunk_starts = self._table_starts
        sizes = self._tables[size_starts[part] : size_starts[part + 1]]
        with self.origin.explaining():
            table = self._parse_chunks(chunk_starts[part], chunk_starts[part + 1])
            used = self._packs_used(table)
            chunks, packs = self._tables[chunk_starts[part] : chunk_starts[part + 1]], self._packs
            if len(used) < len(packs):
                chunks = table.renumbered({number: i for i, number in enumerate(used)})
                packs = [packs[number] for number in used]
            parsed = table if packs is self._packs else None
            reader = PartReader(self.origin, Part(sizes, chunks), tuple(packs), parsed)
            if not table.total == sum(reader.sizes) == self.summary.parts[part][2]:
                raise Malformed(f"is malformed: the sizes in part {part} do not add up")
        return reader

    def parts(self) -> list[Part]:
        """As the manifest has them, with the pack numbers of `summary.packs`."""
        self.chunk_table()
        sizes, chunks = (
            [self._tables[start:end] for start, end in pairwise(starts)]
            for starts in self._table_starts
        )
        return list(map(Part, sizes, chunks))

    def streams(self) -> list[list[StoredBlob]]:
        """The blobs of each part, as input to a save elsewhere."""
        return [self.reader(part).streams() for part in range(len(self.summary.parts))]

    def chunk_table(self) -> _native.ChunkTable:
        """The chunks of all parts, with the pack numbers of `summary.packs`."""
        with self.origin.explaining():
            table = self._parse_chunks(self._table_starts[1][0], self.header.tables.size)
            self._packs_used(table)
        return table

    def entries(self) -> Buffer:
        """The bytes of `chunk_table`."""
        return memoryview(self._tables)[self._table_starts[1][0] :]

    def unchecked_entries(self, parts: Sequence[int]) -> Buffer:
        """Those of some parts, in order. Unless the tables are at hand, this reads no more of them,
        and so cannot apply their checksum."""
        starts, spans = self._table_starts[1], list[list[int]]()
        for part in parts:
            if spans and spans[-1][1] == starts[part]:
                spans[-1][1] = starts[part + 1]
            elif starts[part] < starts[part + 1]:
                spans.append(starts[part : part + 2])
        if "_tables" in vars(self):
            return b"".join(self._tables[start:end] for start, end in spans)
        read, offset = (
            partial(self.origin.backend.read, self.origin.name),
            self.header.tables.offset,
        )
        with self.origin.explaining():
            return b"".join(read(offset + start, end - start) for start, end in spans)

    def verify(
        self, progress: Progress | None = None, *, advance: Callable[[float], None] | None = None
    ) -> None:
        """Read and check every byte. `advance` is told each fraction of the work as it is done."""
        _ = self.contents
        for part in range(len(self.summary.parts)):
            self.reader(part)
        table = self.chunk_table()
        turns = min(1 + table.total // _BYTES_A_TURN, _MOST_TURNS) if advance else 1
        for turn in range(turns):
            self._verify(table.share(turn, turns), progress)
            if advance:
                advance(1 / turns)

    def verify_packs(self, names: Collection[str]) -> None:
        """Only its chunks in these packs of its store."""
        others = [n for n, pack in enumerate(self._packs) if pack.name not in names]
        if len(others) < len(self._packs):
            self._verify(self.chunk_table().without(others), None)

    def _verify(self, table: _native.ChunkTable, progress: Progress | None) -> None:
        source = self.origin.source(self._packs)
        self.origin.read(self._packs, table, source, lambda each: each.verify(table, progress))

    @cached_property
    def _packs(self) -> Sequence[Pack]:
        if self.origin.in_store:
            return self.summary.packs
        return [Pack(self.origin.name, HEADER_BYTES + self.header.data_bytes)]

    @cached_property
    def _tables(self) -> bytes:
        with self.origin.explaining():
            return _read_section(self.origin, self.header.tables, self.start)

    @cached_property
    def _table_starts(self) -> tuple[list[int], list[int]]:
        parts = self.summary.parts
        sizes = list(accumulate((blobs * SIZE_BYTES for blobs, _, _ in parts), initial=0))
        chunks = accumulate((count * ENTRY_BYTES for _, count, _ in parts), initial=sizes[-1])
        return sizes, list(chunks)

    def _parse_chunks(self, start: int, end: int) -> _native.ChunkTable:
        return _native.ChunkTable(memoryview(self._tables)[start:end])

    def _packs_used(self, table: _native.ChunkTable) -> list[int]:
        ends, packs = table.ends(), self._packs
        for number, end in ends.items():
            if number >= len(packs) or end > packs[number].size:
                raise Malformed("is malformed: a chunk lies outside the packs that it lists")
        return list(ends)


def _location(backend: Backend, name: str, id: int | None) -> str:
    return backend.locate(name) if id is None else f"snapshot {id} of {backend.locate()}"


def _subject(backend: Backend, name: str, id: int | None) -> str:
    """The start of a sentence that says what is wrong with the file."""
    return _location(backend, name, id) + ("" if id is None else f" is damaged: {name}")


def _read_section(origin: SnapshotFile, section: Section, start: bytes) -> bytes:
    end = section.offset + section.size
    if end <= len(start) or section.size == 0:
        data = start[section.offset : end]
    else:
        data = origin.backend.read(origin.name, section.offset, section.size)
    section.check(data)
    return data


def _check_summary(summary: Summary, header: FileHeader, id: int | None) -> None:
    if id is None and summary.id != 0:
        raise Malformed("is a manifest, which is of no use without its store; name the store")
    if id is not None and (summary.id != id or summary.step is None):
        raise Malformed(f"is misplaced: it holds snapshot {summary.id}")
    tables = sum(blobs * SIZE_BYTES + chunks * ENTRY_BYTES for blobs, chunks, _ in summary.parts)
    if tables != header.tables.size:
        raise Malformed("is malformed: its summary and its tables disagree")
