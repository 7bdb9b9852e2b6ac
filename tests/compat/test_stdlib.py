"""The adapters for the standard library."""

import asyncio
import contextlib
import io
import logging
import random
import sys
import threading
from pathlib import Path

from tests.compat.corpus import load


def assert_primitives(graph):
    assert graph["event"].is_set() and graph["barrier"].parties == 2
    assert graph["queue"].maxsize == 3
    assert [graph["queue"].get_nowait() for _ in range(2)] == ["first", "second"]
    assert not graph["lock"].locked()


def test_threading():
    graph = load("threading")
    assert_primitives(graph)
    with graph["condition"]:
        assert graph["lock"].locked()
    assert [graph["semaphore"].acquire(blocking=False) for _ in range(2)] == [True, False]
    assert [graph["rlock"].acquire(blocking=False) for _ in range(2)] == [True, True]
    assert type(graph["local"]) is threading.local and graph["local"].number == 7
    assert graph["simple"].get_nowait() == "only"


def test_asyncio():
    async def use(graph):
        assert not graph["semaphore"].locked()
        async with graph["condition"], graph["semaphore"]:
            assert graph["lock"].locked() and graph["semaphore"].locked()
        await asyncio.gather(graph["barrier"].wait(), graph["barrier"].wait())

    graph = load("asyncio")
    assert_primitives(graph)
    asyncio.run(asyncio.wait_for(use(graph), 60))


def test_weak_references():
    graph = load("weakref")
    target = graph["target"]
    assert graph["ref"]() is target and graph["dead"]() is None
    assert graph["method"]() == target.names
    assert graph["callable proxy"]() == "called" and graph["proxy"] == graph["set"] == {1, 2}
    assert (dict(graph["keys"]), dict(graph["values"])) == ({target: 1}, {1: target})
    assert list(graph["members"]) == [target]


def test_small_things():
    graph = load("small-things")
    known, root, apart = graph["loggers"]
    assert known is logging.getLogger("tests.compat.known") and known.level == logging.ERROR
    assert root is logging.root and (apart.name, apart.level) == ("apart", logging.INFO)
    assert list(graph["spent"]) == []
    graph["data"][0] = 9
    assert graph["view"].tolist() == [9, 2]
    assert graph["struct"].format == "<hb" and type(graph["random"]) is random.SystemRandom


def test_files(working_directory):
    Path("data").write_bytes(b"012345678\xe9")
    Path("log").write_bytes(b"earlier ")
    graph = load("files")
    with contextlib.ExitStack() as stack:
        names = ("text", "reader", "both", "raw", "log", "table")
        text, reader, both, raw, log, _ = (stack.enter_context(graph[name]) for name in names)
        assert text.read() == "12345678é"
        assert [file.read(1) for file in (reader, both, raw)] == [b"2", b"3", b"4"]
        kinds = [io.BufferedReader, io.BufferedRandom, io.FileIO, io.BufferedWriter]
        assert list(map(type, (reader, both, raw, log))) == kinds
        log.write(b"later")
        graph["csv"].writerow([1, 2])
    assert Path("log").read_bytes() == b"earlier later"
    assert Path("table").read_bytes() == b"1;2\r\n"
    assert graph["closed"].closed and graph["closed"].name == "closed"
    assert graph["standard"] is sys.stderr


def test_shared_memory():
    graph = load("shared-memory")
    try:
        graph["segment"].buf[3] = 9
        assert bytes(graph["segment"].buf[:4]) == b"\1\2\3\x09"
        assert graph.pop("over").tolist() == [3, 9]
        assert list(graph["list"]) == [1, "two"]
    finally:
        graph["segment"].unlink()
        graph["list"].shm.unlink()
