"""The connection that actors open to the driver."""

import resource
import socket
import threading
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


def test_the_listener_outlasts_a_failed_accept_and_leaves_no_thread():
    with closing(Listener(Deadline(60))) as listener, socket.socket() as first:
        listener.handlers["echo"] = lambda connection, word: connection.send(word)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            first.connect((listener.address.host, listener.address.port))
            time.sleep(0.2)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        with listener.address.dial("echo", "hello") as connection:
            assert connection.receive() == "hello"
    assert "snapshot-listener" not in [thread.name for thread in threading.enumerate()]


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
