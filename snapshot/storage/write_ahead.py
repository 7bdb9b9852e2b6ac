"""Writes small arrays while the encoder is still walking the graph that holds them.

What is written early is only a guess. The blobs that the encoder ends with are hashed again, and
find their chunks by content, so an array that changes meanwhile is saved as it would be otherwise.
"""

from collections.abc import Sequence

from snapshot.storage.blobs import Blob, Buffer, Progress
from snapshot.storage.format.manifest import Part
from snapshot.storage.single_file import FileWrite, FileWriteHandle
from snapshot.storage.write_handle import Staged, StoreWriteHandle

_BATCH_BYTES = 4 << 20
_LEAST_BYTES = 1024
"""Smaller blobs share chunks with their neighbours, which are not known yet."""
_LEAST_BUFFERS = 128
"""Fewer are encoded too quickly for an early start to matter."""


class WriteAhead:
    """The write of one part, which begins once enough of its buffers have been offered."""

    def __init__(self, write_handle: FileWriteHandle | StoreWriteHandle) -> None:
        self._write_handle = write_handle
        self._write: FileWrite | Staged | None = None
        self._has_begun = False
        self._batches: list[list[Buffer]] = [[]]
        self._batch_bytes = 0

    def offer(self, buffer: Buffer) -> None:
        """An array in C order that is likely to become a blob. This never raises for the disk."""
        size = buffer.nbytes
        if _LEAST_BYTES <= size <= _BATCH_BYTES:
            self._batches[-1].append(buffer)
            self._batch_bytes += size
            if self._batch_bytes >= _BATCH_BYTES:
                if self._has_begun or sum(map(len, self._batches)) >= _LEAST_BUFFERS:
                    self._send()
                self._batches.append([])
                self._batch_bytes = 0

    def _send(self) -> None:
        batches, self._batches = self._batches, []
        try:
            if not self._has_begun:
                self._has_begun = True
                self._write = self._write_handle.open()
            if self._write is not None:
                for batch in batches:
                    self._write.writer.write_ahead(batch)
        except OSError:
            # Raised inside the encoder, it would be blamed on the array. The write meets it again.
            self.close()

    def write(self, parts: Sequence[Sequence[Blob]], progress: Progress) -> list[Part]:
        """As the handle's `write`."""
        if self._write is None:
            return self._write_handle.write(parts, progress)
        return self._write.write_parts(parts, progress)

    def close(self) -> None:
        if self._write is not None:
            self._write.writer.abandon()
        self._write = None
        self._batches = [[]]
