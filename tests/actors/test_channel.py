"""The connection that actors open to the driver."""

import socket
import time
from contextlib import closing
from dataclasses import replace

import pytest

from snapshot import SnapshotError
from snapshot.actors.channel.connection import PORT_VARIABLE, Heartbeat, Listener
from snapshot.core.deadline import Deadline
from tests.actors.subjects import eventually

pytestmark = pytest.mark.usefixtures("cluster")


def test_each_end_must_know_the_secret():
    with closing(Listener(Deadline(60))) as listener:
        listener.handlers["echo"] = lambda connection, word: connection.send(word)
        with listener.address.dial("echo", "hello") as connection:
            assert connection.receive() == "hello"
        for secret, message in ("question", "other end has gone"), ("answer", "another program"):
            with pytest.raises(ConnectionError, match=message):
                replace(listener.address, **{secret: bytes(16)}).dial("echo", "hello")


def test_pulses_put_the_deadline_off_and_abort_once_the_driver_has_gone():
    deadline = Deadline(0.4)
    listener = Listener(deadline)
    eventually(lambda: deadline.expired)
    with Heartbeat(listener.address) as pulse:
        eventually(lambda: pulse() or not deadline.expired)
        listener.close()
        with pytest.raises(ConnectionError):
            for _ in range(100):
                pulse()
                time.sleep(0.1)


def test_the_ports_can_be_chosen(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv(PORT_VARIABLE, f"{port}-{port}")
    with closing(Listener(Deadline(60))) as listener:
        assert listener.address.port == port
        with pytest.raises(SnapshotError, match="cannot listen"):
            Listener(Deadline(60))
    monkeypatch.setenv(PORT_VARIABLE, "any")
    with pytest.raises(ValueError, match=PORT_VARIABLE):
        Listener(Deadline(60))
