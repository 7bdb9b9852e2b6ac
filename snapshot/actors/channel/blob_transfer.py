"""Moves a part through the driver, a window at a time, for a node that cannot see the store."""

import io
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from snapshot.actors.channel.connection import Connection, ListenerAddress
from snapshot.codec.readers import allocate
from snapshot.core.deadline import Deadline
from snapshot.storage import Blob, Part, Progress, WriteHandle, blob_pieces, blob_size

_WINDOW_BYTES = 2 << 20
_UPLOADS_AT_ONCE = 4


def upload(address: ListenerAddress, blobs: Sequence[Blob], earlier: Part | None) -> Any:
    """In an actor: send each blob as the driver asks for it. Returns the part that it wrote."""
    sizes = [blob_size(blob) for blob in blobs]
    with address.dial_or_explain("upload", sizes, earlier) as connection:
        while True:
            match connection.receive():
                case None:  # Other actors have the turn.
                    pass
                case int(index):
                    for piece in blob_pieces(blobs[index]):
                        connection.send_bytes(piece)
                case BaseException() as error:
                    raise error
                case part:
                    return part


class Uploads:
    """In the driver: writes what actors upload, a few at a time so that memory stays bounded."""

    def __init__(self, write_handle: WriteHandle, deadline: Deadline) -> None:
        self._write_handle, self._deadline = write_handle, deadline
        self._turns = threading.Semaphore(_UPLOADS_AT_ONCE)

    def take(self, connection: Connection, sizes: list[int], earlier: Part | None) -> None:
        while not self._turns.acquire(timeout=min(1.0, self._deadline.seconds / 4)):
            connection.send(None)
        inflow = _Inflow(connection, self._deadline)
        blobs = [_Uploaded(inflow, index, size) for index, size in enumerate(sizes)]
        try:
            outcome: Any = self._write_handle.write_part(blobs, earlier, self._deadline.touch)
        except Exception as error:
            outcome = error
        finally:
            self._turns.release()
        inflow.drain()
        connection.send(outcome)


class _Inflow:
    """Receives the blobs that one actor uploads, a window at a time."""

    def __init__(self, connection: Connection, deadline: Deadline) -> None:
        self._connection, self._deadline = connection, deadline
        self._window = memoryview(bytearray(_WINDOW_BYTES))
        self._left = 0

    def request(self, index: int, size: int) -> Iterator[memoryview]:
        self.drain()
        self._connection.send(index)
        self._left = size
        while self._left:
            yield self._next_window()

    def drain(self) -> None:
        """Skip the rest of a blob that the writer stopped reading."""
        while self._left:
            self._next_window()

    def _next_window(self) -> memoryview:
        window = self._window[: self._left]
        self._connection.receive_into(window)
        self._left -= len(window)
        self._deadline.touch()
        return window


@dataclass(frozen=True)
class _Uploaded:
    inflow: _Inflow
    index: int
    nbytes: int

    def pieces(self) -> Iterator[memoryview]:
        return self.inflow.request(self.index, self.nbytes)


def serve_downloads(readers: Callable[[int], Any], deadline: Deadline) -> Callable[..., None]:
    """In the driver: a handler that reads and verifies for a `Download`."""

    def serve(connection: Connection, part: int) -> None:
        reader = readers(part)
        buffer = memoryview(bytearray(_WINDOW_BYTES))
        while True:
            index, offset, length = connection.receive()
            try:
                reader.read_into(index, buffer[:length], offset)
            except Exception as error:
                connection.send(error)
            else:
                connection.send(None)
                connection.send_bytes(buffer[:length])
                deadline.touch()

    return serve


class Download:
    """In an actor: a part's reader that asks the driver."""

    def __init__(self, connection: Connection, sizes: Sequence[int]) -> None:
        self._connection, self.sizes = connection, sizes

    def read(self, indices: Sequence[int], progress: Progress | None = None) -> list[memoryview]:
        views = [allocate(self.sizes[index]) for index in indices]
        for index, view in zip(indices, views, strict=True):
            self.read_into(index, view)
        return views

    def read_bytes(self, index: int, progress: Progress | None = None) -> bytes:
        holder = io.BytesIO(bytes(self.sizes[index]))  # It gives its memory up without a copy.
        with holder.getbuffer() as view:
            self.read_into(index, view)
        return holder.getvalue()

    def read_into(
        self, index: int, target: Any, offset: int = 0, progress: Progress | None = None
    ) -> None:
        view = memoryview(target)
        for start in range(0, view.nbytes, _WINDOW_BYTES):
            window = view.cast("B")[start : start + _WINDOW_BYTES]
            self._connection.send((index, offset + start, len(window)))
            if error := self._connection.receive():
                raise error
            self._connection.receive_into(window)
