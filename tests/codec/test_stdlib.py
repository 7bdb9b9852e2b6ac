import asyncio
import csv
import gc
import logging
import queue
import random
import socket
import sqlite3
import struct
import subprocess
import sys
import tempfile
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.shared_memory import ShareableList, SharedMemory

import numpy as np
import pytest

import snapshot
from snapshot.codec import encode
from tests.codec.trips import loaded, problems, stored, trip


class Node:
    def method(self):
        return self


class Inbox(queue.PriorityQueue):
    def __init__(self, owner):
        super().__init__(maxsize=5)
        self.owner = owner


def test_idle_locks_are_made_anew_and_stay_shared():
    lock, reentrant = threading.Lock(), threading.RLock()
    condition = threading.Condition(lock)
    new_lock, new_reentrant, new_condition = trip([lock, reentrant, condition])
    with new_condition, new_reentrant, new_reentrant:
        assert new_lock.locked()
        assert not lock.locked()
        new_condition.notify()


def test_events_semaphores_and_barriers_keep_their_numbers():
    event, semaphore = threading.Event(), threading.Semaphore(3)
    event.set()
    semaphore.acquire()
    on, off, semaphore, bounded, barrier = trip(
        [event, threading.Event(), semaphore, threading.BoundedSemaphore(1), threading.Barrier(4)]
    )
    assert on.is_set() and not off.is_set()
    assert [semaphore.acquire(blocking=False) for _ in range(3)] == [True, True, False]
    assert barrier.parties == 4
    with pytest.raises(ValueError, match="released too many times"):
        bounded.release()


@pytest.mark.parametrize(
    ("make", "order"),
    [
        (queue.Queue, [1, 3]),
        (queue.SimpleQueue, [1, 3]),
        (queue.LifoQueue, [1, 2]),
        (queue.PriorityQueue, [2, 3]),
    ],
)
def test_queues_keep_their_contents_and_are_not_drained(make, order):
    items = make()
    for item in (2, 1, 3):
        items.put(item)
    items.get()
    for each in (trip(items), items):
        assert [each.get_nowait() for _ in range(each.qsize())] == order


def test_a_queue_keeps_its_class_limit_and_unfinished_tasks_in_a_cycle():
    inbox = Inbox("me")
    inbox.put((1, inbox))
    again = trip(inbox)
    assert (type(again), again.owner, again.maxsize, again.unfinished_tasks) == (Inbox, "me", 5, 1)
    assert again.get()[1] is again


def test_a_thread_that_waits_is_no_obstacle():
    items = queue.Queue()
    waiter = threading.Thread(target=items.get)
    waiter.start()
    while not items.not_empty._waiters:
        waiter.join(0.01)
    again = trip(items)
    items.put(None)
    waiter.join()
    again.put(7)
    assert again.get() == 7


def test_asyncio_objects_move_to_a_new_loop():
    async def before():
        items, event = asyncio.Queue(3), asyncio.Event()
        waiter = asyncio.create_task(items.get())
        await asyncio.sleep(0)
        items.put_nowait("taken")
        await waiter
        items.put_nowait("kept")
        event.set()
        return trip([items, event, asyncio.Lock(), asyncio.Condition(), asyncio.Semaphore(2)])

    async def after(items, event, lock, condition, semaphore):
        async with lock, condition, semaphore:
            await event.wait()
            first = await items.get()
            asyncio.get_running_loop().call_soon(items.put_nowait, "new")
            return first, await items.get(), items.maxsize

    assert asyncio.run(after(*asyncio.run(before()))) == ("kept", "new", 3)


def test_held_locks_of_every_kind_are_refused():
    held = {
        "lock": threading.Lock(),
        "rlock": threading.RLock(),
        "condition": threading.Condition(),
        "permit": threading.BoundedSemaphore(2),
    }
    for lock in held.values():
        lock.acquire()
    held["async"] = asyncio.Lock()
    asyncio.run(held["async"].acquire())
    found = problems(held)
    assert set(found) == {f"['{name}']" for name in held}
    assert all("it is held" in problem.reason for problem in found.values())


def test_one_error_lists_every_offender_with_its_remedy():
    node = Node()
    node.feed = (n for n in range(3))
    next(node.feed)
    node.lock = threading.Lock()
    node.lock.acquire()
    node.thread = threading.Thread()
    with socket.socket() as node.conn, pytest.raises(snapshot.UnserializableError) as caught:
        trip({"population": [None, node]})
    lines = [line.split(maxsplit=2) for line in str(caught.value).splitlines()]
    assert lines[0] == ["4", "values", "cannot be saved"]
    assert {path: (kind, remedy) for path, kind, remedy in lines[1:]} == {
        "['population'][1].feed": ("generator", "build it with a recipe that records its position"),
        "['population'][1].lock": (
            "_thread.lock",
            "it is held: save while it is free, or list it in transient=",
        ),
        "['population'][1].thread": (
            "threading.Thread",
            "list it in transient= and start it again in after_restore()",
        ),
        "['population'][1].conn": (
            "socket.socket",
            "list it in transient= and reopen it in after_restore()",
        ),
    }
    assert next(node.feed) == 1


def test_other_things_of_the_process_are_refused_whole():
    with (
        subprocess.Popen([sys.executable, "-c", ""]) as child,
        ThreadPoolExecutor() as pool,
        tempfile.NamedTemporaryFile() as named,
        tempfile.TemporaryFile() as nameless,
    ):
        folder = tempfile.TemporaryDirectory()
        values = [child, pool, named, nameless, folder, Future(), sqlite3.connect(":memory:")]
        found = problems(values)
        folder.cleanup()
    assert set(found) == {f"[{n}]" for n in range(len(values))}
    assert all("transient=" in problem.reason for problem in found.values())


def test_a_logger_comes_back_by_name_and_this_runs_level_wins():
    logger = logging.getLogger("tests.codec.solver")
    logger.setLevel(logging.DEBUG)
    saved = stored([logger, logging.getLogger()])
    logger.setLevel(logging.NOTSET)
    assert loaded(*saved) == [logger, logging.root]
    assert logger.level == logging.DEBUG
    logger.setLevel(logging.ERROR)
    assert loaded(*saved)[0].level == logging.ERROR


def test_a_private_logger_writes_on_through_its_file_handler(tmp_path):
    logger = logging.Logger("private")
    logger.addHandler(logging.FileHandler(tmp_path / "log", mode="w"))
    logger.warning("one")
    again = trip(logger)
    again.warning("two")
    for each in (logger, again):
        each.handlers[0].close()
    assert (tmp_path / "log").read_text() == "one\ntwo\n"


def test_weak_references_point_at_the_restored_target():
    parent = Node()
    parent.children = [Node(), Node()]
    for child in parent.children:
        child.parent = weakref.ref(parent)
    first, parent, proxy, method, values, keys, members = trip(
        [
            parent.children[0],
            parent,
            weakref.proxy(parent),
            weakref.WeakMethod(parent.method),
            weakref.WeakValueDictionary(a=parent),
            weakref.WeakKeyDictionary({parent: 1}),
            weakref.WeakSet([parent]),
        ]
    )
    assert first.parent() is parent.children[1].parent() is parent
    assert proxy.method() is method()() is values["a"] is parent
    assert keys[parent] == 1 and parent in members
    del parent
    gc.collect()
    assert first.parent() is None and not values and not keys and not members


def test_dead_references_stay_dead_and_a_lost_callback_is_reported():
    dead, proxy = trip([weakref.ref(Node()), weakref.proxy(Node())])
    assert dead() is None
    with pytest.raises(ReferenceError):
        proxy.method()
    node = Node()
    (loss,) = encode({"watch": weakref.ref(node, print)}).losses
    assert loss.path == "['watch']" and "callback" in loss.reason


def test_shared_memory_comes_back_as_a_new_segment_under_its_arrays():
    segment = SharedMemory(create=True, size=64)
    early = np.ndarray((2, 2), np.int32, segment.buf, offset=8)
    early[:] = [[1, 2], [3, 4]]
    array, again, column = trip([early, segment, early[:, 1]])
    try:
        assert again.name != segment.name and again.size == 64
        array[0, 1] = 9
        assert column.tolist() == [9, 4] and early[0, 1] == 2
        other = SharedMemory(again.name)
        assert struct.unpack_from("4i", other.buf, 8) == (1, 9, 3, 4)
        third_array, third = trip([array, again])
        third.unlink()
        assert np.shares_memory(third_array, np.asarray(third.buf))
    finally:
        segment.unlink()
        again.unlink()


def test_a_shareable_list_is_saved_by_value():
    values = ShareableList([1, "two"])
    again = trip(values)
    values[0] = 5
    values.shm.unlink()
    again.shm.unlink()
    assert list(again) == [1, "two"]


def test_small_offenders(tmp_path):
    spent = (n for n in ())
    list(spent)
    data = bytearray(b"abcdefgh")
    local = threading.local()
    local.step = 3
    spent, layout, system, local, data, view = trip(
        [spent, struct.Struct("<ih"), random.SystemRandom(), local, data, memoryview(data)[2:4]]
    )
    view[0] = ord("X")
    assert (list(spent), layout.size, local.step, data) == ([], 6, 3, b"abXdefgh")
    assert type(system) is random.SystemRandom


def test_a_csv_writer_writes_on(tmp_path):
    with open(tmp_path / "t.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, ["a", "b"], delimiter=";")
        writer.writeheader()
        again, new_writer = trip([file, writer])
    new_writer.writerow({"a": 1, "b": 2})
    again.close()
    assert (tmp_path / "t.csv").read_bytes() == b"a;b\r\n1;2\r\n"
