"""Other threads and forked children of the saving process."""

import queue
import threading
from collections import OrderedDict, deque
from contextlib import contextmanager

import pytest

import snapshot
from tests.processes import run_script


class Row:
    on_save = None

    def __init__(self, number):
        self.number = number

    def __reduce__(self):
        if self.number == 5 and Row.on_save:
            Row.on_save()
        return Row, (self.number,)


@contextmanager
def changed_in_the_middle(change, times):
    """Another thread runs `change` as the pickler reaches row 5, in that many tries."""
    turns, left = queue.Queue(), [times]

    def collect():
        while turns.get():
            change(100 + left[0])
            turns.task_done()

    def hand_over():
        if left[0]:
            left[0] -= 1
            turns.put(True)
            turns.join()

    thread = threading.Thread(target=collect)
    thread.start()
    Row.on_save = hand_over
    try:
        yield
    finally:
        Row.on_save = None
        turns.put(False)
        thread.join()


def rotate(rows):
    rows.append(Row(rows[-1].number + 1))
    del rows[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [list, deque])
def test_a_container_that_changes_once_is_saved_whole_at_the_next_try(kind, tmp_path):
    rows = kind(map(Row, range(10)))
    with changed_in_the_middle(lambda _: rotate(rows), times=1):
        snapshot.save(rows, tmp_path / "rows")
    assert [row.number for row in snapshot.load(tmp_path / "rows")] == list(range(1, 11))


@pytest.mark.filterwarnings("error")
def test_a_list_that_only_grows_is_saved_at_once(tmp_path):
    rows = list(map(Row, range(10)))
    with changed_in_the_middle(lambda _: rows.append(Row(len(rows))), times=9):
        snapshot.save(rows, tmp_path / "rows")
    assert [row.number for row in snapshot.load(tmp_path / "rows")] == list(range(11))


def test_a_list_that_keeps_changing_is_warned_of(tmp_path):
    rows = list(map(Row, range(10)))
    with (
        changed_in_the_middle(lambda _: rotate(rows), times=9),
        pytest.warns(snapshot.SnapshotWarning, match=r"changing-state: \['rows'\] \(list\)"),
    ):
        snapshot.save({"rows": rows}, tmp_path / "rows")


@pytest.mark.parametrize(
    ("kind", "add"),
    [
        (deque, deque.append),
        (set, set.add),
        (dict.fromkeys, dict.setdefault),
        (OrderedDict.fromkeys, OrderedDict.setdefault),
    ],
    ids=["deque", "set", "dict", "OrderedDict"],
)
def test_a_container_that_keeps_breaking_the_pickler_off_is_named(kind, add, tmp_path):
    rows = kind(map(Row, range(2000)))
    with (
        changed_in_the_middle(lambda number: add(rows, number), times=9),
        pytest.raises(snapshot.UnserializableError) as caught,
    ):
        snapshot.save({"first": [1], "rows": [rows]}, tmp_path / "rows")
    (problem,) = caught.value.problems
    assert problem.path == "['rows'][0]" and problem.type_name.endswith(type(rows).__name__)
    assert "changed by another thread" in problem.reason


def test_a_child_forked_during_a_background_save_uses_the_store(tmp_path):
    source = """
        import multiprocessing, threading
        import snapshot
        from snapshot.pipeline.sink import BackgroundSink

        store, forked, finish = snapshot.Store("store"), threading.Event(), BackgroundSink.finish
        store.save("old")
        BackgroundSink.finish = lambda sink: (forked.wait(), finish(sink))
        future = store.save_async("new")

        def evaluate():
            print(store.load(timeout=2), future.exception(), store.save("child").step, flush=True)

        child = multiprocessing.get_context("fork").Process(target=evaluate)
        child.start()
        child.join(60)
        child.kill()
        forked.set()
        print(future.result().step, store.load())
    """
    assert run_script(tmp_path, source).splitlines() == [
        "old only the process that began this save can wait for it 1",
        "2 new",
    ]
