"""What storage takes in: runs of bytes, borrowed or streamed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

CHUNK_BYTES = 256 * 1024
ALIGNMENT = 64
"""Every reader returns a blob at an address that is a multiple of this."""

# Anything C-contiguous with the buffer protocol. Python 3.11 has no type for that.
Buffer: TypeAlias = Any

# Called now and then while bytes move. It may raise, which aborts the work.
Progress: TypeAlias = Callable[[], None]


class Streamed(Protocol):
    """Bytes that never lie in memory all at once: a strided array, a CUDA tensor, a socket."""

    @property
    def nbytes(self) -> int: ...

    def pieces(self) -> Iterator[Buffer]:
        """Yield the bytes in order. A piece is valid only until the next is asked for."""


@dataclass(frozen=True)
class Tracked:
    """A buffer that knows which of its chunks have changed.

    `stamps` holds one uint64 for each CHUNK_BYTES of `data`. Within a process, an equal key, chunk
    number and stamp promise equal bytes, so the writer may skip a chunk whose hash it remembers.
    `hold()` is entered around each pass over `stamps` and `data`, to keep other writers out.
    """

    data: Buffer
    key: bytes
    stamps: Buffer
    hold: Callable[[], AbstractContextManager[object]] = nullcontext


Blob: TypeAlias = Buffer | Streamed | Tracked


def as_bytes(buffer: Buffer) -> memoryview:
    """Return a flat view of a C-contiguous buffer's bytes."""
    view = memoryview(buffer)
    if view.nbytes == 0:  # cast() refuses a shape with a zero in it
        return memoryview(bytearray())
    if not view.c_contiguous:
        raise ValueError("a blob must be C-contiguous; pass other layouts as a Streamed")
    return view.cast("B")


def is_streamed(blob: Blob) -> bool:
    return hasattr(blob, "pieces")


def blob_size(blob: Blob) -> int:
    size: int | None = getattr(blob, "nbytes", None)
    if size is not None:
        return int(size)
    data: Any = blob.data if isinstance(blob, Tracked) else blob
    return memoryview(data).nbytes


def blob_pieces(blob: Blob) -> Iterator[memoryview]:
    """Yield a blob's bytes in order. A piece is valid only until the next is asked for."""
    if isinstance(blob, Tracked):
        with blob.hold():
            yield as_bytes(blob.data)
    elif is_streamed(blob):
        yield from map(as_bytes, blob.pieces())
    else:
        yield as_bytes(blob)


class Reader(Protocol):
    """The blobs of one part. What it returns is private and writable."""

    @property
    def sizes(self) -> Sequence[int]: ...

    def read(
        self, indices: Sequence[int], progress: Progress | None = None
    ) -> list[memoryview]: ...

    def read_bytes(self, index: int, progress: Progress | None = None) -> bytes: ...

    def read_into(
        self, index: int, target: Buffer, offset: int = 0, progress: Progress | None = None
    ) -> None: ...
