"""How an actor's blobs reach the snapshot: directly, in its reply, later, or as a stream."""

import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from snapshot.actors.channel import blob_transfer
from snapshot.actors.channel.connection import Connection, Heartbeat, Listener, ListenerAddress
from snapshot.codec import MemoryReader
from snapshot.errors import SnapshotError
from snapshot.pipeline.sink import PartFuture, SaveSink, filled
from snapshot.storage import (
    Blob,
    Part,
    Staged,
    StoreWriteHandle,
    WriteHandle,
    blob_pieces,
    blob_size,
)

_REPLY_BYTES = 64 << 10
"""A file and a sync for each tiny state would cost far more than the bytes do."""


@dataclass(frozen=True)
class PendingPart:
    """Stands for a part that its actor is writing in the background."""

    token: bytes


@dataclass(frozen=True)
class PartSender:
    """Runs in an actor, and takes its blobs to the draft or the driver."""

    address: ListenerAddress
    write_handle: WriteHandle | None
    keeps: bool
    background: bool

    def deliver(self, blobs: list[Blob], earlier: Part | None) -> Any:
        """When this returns, the live state is free to change. The blobs replace `earlier`."""
        if not self.keeps:
            return None
        if self.write_handle is None:
            return MemoryReader(blobs)
        if sum(map(blob_size, blobs)) < _REPLY_BYTES:
            return [b"".join(map(bytes, blob_pieces(blob))) for blob in blobs]
        if not self.write_handle.reachable():
            return blob_transfer.upload(self.address, blobs, earlier)
        with Heartbeat(self.address) as heartbeat:
            if not (self.background and isinstance(self.write_handle, StoreWriteHandle)):
                return self.write_handle.write_part(blobs, earlier, heartbeat)
            staged = self.write_handle.stage([blobs], heartbeat)
        pending = PendingPart(os.urandom(16))
        connection = self.address.dial_or_explain("pending", pending.token)
        threading.Thread(
            target=self._write_later, args=(staged, connection), name="snapshot-write", daemon=True
        ).start()
        return pending

    def _write_later(self, staged: Staged, connection: Connection) -> None:
        """The driver says when, or closes the connection if the cut has no use for the part."""
        with connection, Heartbeat(self.address) as heartbeat, suppress(OSError):
            while not connection.receive():
                pass
            try:
                outcome: object = staged.write(heartbeat)[0]
            except Exception as error:
                outcome = error
            connection.send(outcome)


class PartReceiver:
    """Runs in the driver, and gives the sink what each `PartSender` has sent."""

    def __init__(self, sink: SaveSink, listener: Listener) -> None:
        self._sink, self._address = sink, listener.address
        self._pending: dict[bytes, PartFuture] = {}
        self._is_wanted = False
        self._cut_has_ended = threading.Event()
        sink.on_close(self._cut_has_ended.set)
        listener.handlers["pending"] = self._await_pending
        if sink.write_handle is not None:
            listener.handlers["upload"] = blob_transfer.Uploads(
                sink.write_handle, sink.deadline
            ).take

    def delivery(self, wanted: bool) -> PartSender:
        sink = self._sink
        return PartSender(self._address, sink.write_handle, wanted and sink.keeps, sink.background)

    def future_for_pending(self, pending: PendingPart) -> PartFuture:
        return self._pending.setdefault(pending.token, PartFuture())

    def discard(self, payload: object) -> None:
        """A later round has replaced it."""
        if isinstance(payload, PendingPart):
            self.future_for_pending(payload).cancel()

    def start_writes(self) -> None:
        """Let the actors write their pending parts."""
        self._is_wanted = True
        self._cut_has_ended.set()

    def _await_pending(self, connection: Connection, token: bytes) -> None:
        future = self.future_for_pending(PendingPart(token))
        seconds = min(1.0, self._sink.deadline.seconds / 4)
        try:
            while not (future.cancelled() or self._cut_has_ended.wait(seconds)):
                connection.send(False)
            if future.cancelled() or not self._is_wanted:
                return
            connection.send(True)
            outcome = connection.receive()
        except OSError:
            outcome = SnapshotError(
                "the actor died before it had written its state: "
                "wait for a background save before ray.kill() or ray.shutdown()"
            )
        if not future.set_running_or_notify_cancel():
            return
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def future_for(payload: Any, sink: SaveSink, receiver: PartReceiver | None) -> PartFuture:
    """Turn whatever a node's payload has become into a future."""
    if isinstance(payload, list):
        return sink.add(payload)
    if isinstance(payload, PendingPart) and receiver:
        return receiver.future_for_pending(payload)
    return payload if isinstance(payload, Future) else filled(payload)
