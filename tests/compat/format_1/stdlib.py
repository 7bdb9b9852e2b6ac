"""What the adapters for the standard library cover."""

import asyncio
import contextlib
import csv
import logging
import queue
import random
import struct
import sys
import threading
import weakref
from multiprocessing.shared_memory import ShareableList, SharedMemory
from pathlib import Path

import numpy as np

from tests.compat.corpus import HERE
from tests.compat.format_1.output import save
from tests.compat.subjects.objects import Plain


def primitives(module, queues):
    """`threading` and `asyncio` have these under the same names."""
    lock, event, items = module.Lock(), module.Event(), queues.Queue(3)
    event.set()
    items.put_nowait("first")
    items.put_nowait("second")
    return {
        "lock": lock,
        "condition": module.Condition(lock),
        "event": event,
        "semaphore": module.Semaphore(1),
        "barrier": module.Barrier(2),
        "queue": items,
    }


def threads():
    local, simple = threading.local(), queue.SimpleQueue()
    local.number = 7
    simple.put("only")
    own = {"rlock": threading.RLock(), "local": local, "simple": simple}
    return primitives(threading, queue) | own


def references():
    target = Plain(number=7)
    return {
        "target": target,
        "ref": weakref.ref(target),
        "dead": weakref.ref(Plain()),
        "method": weakref.WeakMethod(target.names),
        "callable proxy": weakref.proxy(target),
        "set": (members := {1, 2}),
        "proxy": weakref.proxy(members),
        "keys": weakref.WeakKeyDictionary({target: 1}),
        "values": weakref.WeakValueDictionary({1: target}),
        "members": weakref.WeakSet([target]),
    }


def small_things():
    logger, data = logging.getLogger("tests.compat.known"), bytearray([1, 0, 2, 0])
    logger.setLevel(logging.ERROR)
    spent = (number for number in range(2))
    list(spent)
    return {
        "loggers": [logger, logging.root, logging.Logger("apart", logging.INFO)],
        "spent": spent,
        "data": data,
        "view": memoryview(data).cast("H"),
        "struct": struct.Struct("<hb"),
        "random": random.SystemRandom(),
    }


def write_files():
    Path("data").write_bytes(b"0123456789")
    with open("closed", "w") as closed:
        pass
    with (
        open(f"{HERE}/data", encoding="latin-1") as text,
        open(f"{HERE}/data", "rb") as reader,
        open(f"{HERE}/data", "rb+") as both,
        open(f"{HERE}/data", "rb", buffering=0) as raw,
        open(f"{HERE}/log", "wb") as log,
        open(f"{HERE}/table", "w", newline="") as table,
    ):
        placed = {"text": text, "reader": reader, "both": both, "raw": raw}
        for position, file in enumerate(placed.values(), 1):
            file.seek(position)
        others = {"log": log, "table": table, "closed": closed, "standard": sys.stderr}
        save("files", {**placed, **others, "csv": csv.writer(table, delimiter=";")})


def write_shared_memory():
    segment, values = SharedMemory(create=True, size=4), ShareableList([1, "two"])
    with contextlib.ExitStack() as stack:
        stack.callback(segment.unlink)
        stack.callback(values.shm.unlink)
        segment.buf[:4] = b"\1\2\3\4"
        over = np.ndarray(2, np.uint8, segment.buf, 2)
        save("shared-memory", {"segment": segment, "over": over, "list": values})


def write():
    save("threading", threads())
    save("asyncio", primitives(asyncio, asyncio))
    save("weakref", references())
    save("small-things", small_things())
    write_files()
    write_shared_memory()
