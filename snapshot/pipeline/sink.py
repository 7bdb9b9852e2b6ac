"""Where the parts of one save go: to storage now, to storage later, to memory, or nowhere."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from snapshot.codec import MemoryReader
from snapshot.core.deadline import Deadline
from snapshot.storage import (
    Blob,
    Buffer,
    Staged,
    StoreWriteHandle,
    WriteAhead,
    WriteHandle,
    blob_size,
)

_BATCH_BYTES = 64 << 20

PartFuture = Future[Any]
"""Gives a part once it is stored."""


def filled(part: object) -> PartFuture:
    future: PartFuture = Future()
    future.set_result(part)
    return future


class SaveSink:
    """Takes the driver's parts, and keeps none: a dry run."""

    write_handle: WriteHandle | None = None
    keeps = False
    background = False
    on_array: Callable[[Buffer], None] | None = None
    """For the encoder of the root, if the sink can write its arrays meanwhile."""
    root_blobs: Sequence[Blob] | None = None
    """What that encoder ended with."""

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline
        self._batch: list[tuple[Sequence[Blob], PartFuture]] = []
        self._batch_bytes = 0
        self._cleanups: list[Callable[[], None]] = []

    def add(self, blobs: Sequence[Blob]) -> PartFuture:
        """The blobs stay borrowed until `flush`. Small parts share one write."""
        future: PartFuture = Future()
        self._batch.append((blobs, future))
        self._batch_bytes += sum(map(blob_size, blobs))
        if self._batch_bytes >= _BATCH_BYTES:
            self.flush()
        return future

    def add_now(self, blobs: Sequence[Blob], earlier: PartFuture | None) -> PartFuture:
        """The blobs are free on return. They replace `earlier`, which this method gave."""
        self.flush()
        future = self.add(blobs)
        self.flush()
        return future

    def flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        if batch:
            self._take([blobs for blobs, _ in batch], [future for _, future in batch])
            self.deadline.touch()
            if any(blobs is self.root_blobs for blobs, _ in batch):
                self.root_blobs = None  # While they are borrowed, JAX cannot donate its arrays.

    def _take(self, parts: list[Sequence[Blob]], futures: list[PartFuture]) -> None:
        _fill(futures, [None] * len(futures))

    def finish(self) -> None:
        """Do what `flush` put off."""

    def on_close(self, cleanup: Callable[[], None]) -> None:
        self._cleanups.append(cleanup)

    def close(self) -> None:
        self._batch.clear()
        self.root_blobs = None
        while self._cleanups:
            self._cleanups.pop()()


class MemorySink(SaveSink):
    """Keeps a copy of each part in memory, for `clone`."""

    keeps = True

    def _take(self, parts: list[Sequence[Blob]], futures: list[PartFuture]) -> None:
        _fill(futures, [MemoryReader(blobs) for blobs in parts])


class StorageSink(SaveSink):
    """Writes each part into a draft at once."""

    write_handle: WriteHandle
    keeps = True

    def __init__(self, deadline: Deadline, write_handle: WriteHandle) -> None:
        super().__init__(deadline)
        self.write_handle = write_handle
        self._ahead = WriteAhead(write_handle)
        self.on_close(self._ahead.close)
        if not self.background:
            self.on_array = self._ahead.offer

    def add_now(self, blobs: Sequence[Blob], earlier: PartFuture | None) -> PartFuture:
        if earlier is None or not earlier.done():
            return super().add_now(blobs, None)
        return filled(self.write_handle.write_part(blobs, earlier.result(), self.deadline.touch))

    def _take(self, parts: list[Sequence[Blob]], futures: list[PartFuture]) -> None:
        has_root = any(blobs is self.root_blobs for blobs in parts)
        write = self._ahead.write if has_root else self.write_handle.write
        _fill(futures, write(parts, self.deadline.touch))


class BackgroundSink(StorageSink):
    """Takes a stable copy at `flush`, and writes it at `finish`."""

    write_handle: StoreWriteHandle
    background = True

    def __init__(self, deadline: Deadline, write_handle: StoreWriteHandle) -> None:
        super().__init__(deadline, write_handle)
        self._staged: list[tuple[Staged, list[PartFuture]]] = []
        self.on_close(self._staged.clear)

    def add_now(self, blobs: Sequence[Blob], earlier: PartFuture | None) -> PartFuture:
        self._staged[:] = [each for each in self._staged if each[1] != [earlier]]
        return super().add_now(blobs, None)

    def _take(self, parts: list[Sequence[Blob]], futures: list[PartFuture]) -> None:
        self._staged.append((self.write_handle.stage(parts, self.deadline.touch), futures))

    def finish(self) -> None:
        while self._staged:
            staged, futures = self._staged.pop(0)
            _fill(futures, staged.write(self.deadline.touch))


def _fill(futures: list[PartFuture], parts: Sequence[object]) -> None:
    for future, part in zip(futures, parts, strict=True):
        future.set_result(part)
