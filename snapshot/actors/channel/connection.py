"""A private connection from an actor to the process that saves or loads it.

Ray's calls cannot reach an actor in the middle of a method, report progress, or carry a stream.
An actor dials only when it needs one of these. It ends when the saver does, which is how a
parked actor learns that it may go on.
"""

import hmac
import os
import pickle
import select
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import ray

from snapshot.core.deadline import Deadline
from snapshot.errors import SnapshotError

PORT_VARIABLE = "RAY_SNAPSHOT_PORTS"
_LENGTH = struct.Struct("<Q")
_SECRET_BYTES = 16
_GREETING_SECONDS = 10
_RETRY_SECONDS = 0.05
_ENDING_SECONDS = 1.0


class Connection:
    """Messages and raw bytes, both ways. Raises `OSError` once the other end is gone or silent."""

    def __init__(self, connected: socket.socket, timeout: float | None) -> None:
        connected.settimeout(timeout)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connected

    def send(self, message: object) -> None:
        data = pickle.dumps(message, protocol=5)
        self.send_bytes(_LENGTH.pack(len(data)) + data)

    def receive(self) -> Any:
        (length,) = _LENGTH.unpack(self.receive_bytes(_LENGTH.size))
        return pickle.loads(self.receive_bytes(length))

    def send_bytes(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view:  # Unlike `sendall`, this gives each piece the whole timeout.
            view = view[self._socket.send(view) :]

    def receive_bytes(self, count: int) -> bytearray:
        data = bytearray(count)
        self.receive_into(memoryview(data))
        return data

    def receive_into(self, view: memoryview) -> None:
        while view:
            if not (count := self._socket.recv_into(view)):
                raise ConnectionError("the process at the other end has gone")
            view = view[count:]

    def has_news(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True)
class ListenerAddress:
    """Where to dial. It travels through Ray, so only the cluster's processes know its secrets."""

    host: str
    port: int
    question: bytes
    answer: bytes
    timeout: float | None

    def dial(self, purpose: str, *args: object) -> Connection:
        connected = socket.create_connection((self.host, self.port), _GREETING_SECONDS)
        try:
            connection = Connection(connected, _GREETING_SECONDS)
            # Each end proves itself before the other unpickles anything.
            connection.send_bytes(self.question)
            if not hmac.compare_digest(connection.receive_bytes(_SECRET_BYTES), self.answer):
                raise ConnectionError("another program has the saver's port")
            connected.settimeout(self.timeout)
            connection.send((purpose, args))
        except BaseException:
            connected.close()
            raise
        return connection

    def dial_or_explain(self, purpose: str, *args: object) -> Connection:
        try:
            return self.dial(purpose, *args)
        except OSError as error:
            raise SnapshotError(
                f"cannot connect to the driver at {self.host}:{self.port} ({error}); "
                f"behind a firewall, set {PORT_VARIABLE} to a range of open ports, as in 7100-7199"
            ) from error


class Listener:
    """The driver's end: answers each connection on a thread of its own, by the caller's purpose."""

    def __init__(self, deadline: Deadline) -> None:
        self.handlers: dict[str, Callable[..., None]] = {"heartbeat": self._take_heartbeats}
        self._deadline = deadline
        self._connections: set[Connection] = set()
        self._closed = False
        host = ray.util.get_node_ip_address()
        self._listener = _listen(host)
        secrets = os.urandom(_SECRET_BYTES), os.urandom(_SECRET_BYTES)
        self.address = ListenerAddress(
            host, self._listener.getsockname()[1], *secrets, deadline.timeout
        )
        self._threads: list[threading.Thread] = []
        self._start(self._accept)

    def _start(self, work: Callable[..., None], *args: object) -> None:
        thread = threading.Thread(target=work, args=args, name="snapshot-listener", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _accept(self) -> None:
        while not self._closed:
            try:
                connected, _ = self._listener.accept()
                self._start(self._answer, connected)
            except (OSError, RuntimeError):  # Out of descriptors or threads, or the caller left.
                if not self._closed:
                    time.sleep(_RETRY_SECONDS)

    def _answer(self, connected: socket.socket) -> None:
        with suppress(OSError), Connection(connected, _GREETING_SECONDS) as connection:
            self._connections.add(connection)
            if self._closed:
                return
            question = connection.receive_bytes(_SECRET_BYTES)
            if hmac.compare_digest(question, self.address.question) and not self._closed:
                connection.send_bytes(self.address.answer)
                purpose, args = connection.receive()
                connected.settimeout(None)  # The driver's own deadline ends it, by `close`.
                if handler := self.handlers.get(purpose):
                    handler(connection, *args)

    def _take_heartbeats(self, connection: Connection) -> None:
        while connection.receive_bytes(1):
            self._deadline.touch()

    def close(self) -> None:
        self._closed = True
        self.handlers.clear()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for connection in list(self._connections):
            connection.close()
        patience = Deadline(_ENDING_SECONDS)
        for thread in self._threads:
            thread.join(max(0.0, patience.seconds - patience.idle_seconds))


def _listen(host: str) -> socket.socket:
    setting = os.environ.get(PORT_VARIABLE, "0")
    first, _, last = setting.partition("-")
    if not (first + last).isdigit() or not first:
        raise ValueError(f"{PORT_VARIABLE} must be a port or a range of ports, not {setting!r}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    failure = None
    for port in range(int(first), int(last or first) + 1):
        try:
            return socket.create_server((host, port), family=family, backlog=1024)
        except OSError as error:
            failure = error.strerror
    raise SnapshotError(f"cannot listen on {host} with {PORT_VARIABLE}={setting}: {failure}")


class Heartbeat:
    """A progress callback for an actor: tells the driver that bytes are moving.

    Quick work never dials. If the driver goes away later, the next beat aborts the work.
    """

    def __init__(self, address: ListenerAddress | None) -> None:
        self._address = address
        self._interval = min(1.0, (address and address.timeout) or 4.0) / 4
        self._due = time.monotonic() + self._interval
        self._connection: Connection | None = None

    def __call__(self) -> None:
        if self._address is None or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._interval
        if self._connection is None:
            try:
                self._connection = self._address.dial("heartbeat")
            except OSError:
                self._address = None  # The work can still finish within the driver's deadline.
                return
        self._connection.send_bytes(b".")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()
