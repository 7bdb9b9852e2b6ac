"""`save`, `load` and `Store` as users call them, on graphs without actors."""

import pickle
import random
import socket
import time
from datetime import UTC, datetime

import numpy as np
import pytest

import snapshot
from snapshot.pipeline.sink import BackgroundSink
from tests.processes import run_script


def test_a_file_is_saved_and_loaded_without_importing_ray_or_torch(tmp_path):
    source = """
        import sys, snapshot
        info = snapshot.save({"a": [1, 2]}, "file", metadata={"note": "text"})
        value = snapshot.load("file")
        print(value, info.metadata, info.actors, {"ray", "torch"} & set(sys.modules))
    """
    assert run_script(tmp_path, source) == "{'a': [1, 2]} {'note': 'text'} () set()\n"


def test_labels_order_and_what_a_snapshot_says_of_itself(tmp_path):
    store, began = snapshot.Store(tmp_path / "new" / "run"), datetime.now(UTC)
    assert store.list() == []
    infos = [store.save("a"), store.save("b", 7, metadata={"reward": np.float32(1.5)})]
    infos += [store.save("c"), store.save("d", 7)]

    assert store.list() == infos
    assert [info.step for info in infos] == [0, 7, 8, 7]
    assert infos[1].metadata == {"reward": 1.5}
    assert began <= infos[0].created <= datetime.now(UTC)
    assert (store.load(), store.load(0), store.load(7), store.load(8)) == ("d", "a", "d", "c")
    assert snapshot.load(store.path) == "d"
    with pytest.raises(FileNotFoundError, match="No snapshot with step 3 "):
        store.load(3)


def test_load_or_calls_the_factory_only_for_an_empty_store(tmp_path):
    store = snapshot.Store(tmp_path)
    assert store.load_or(lambda: "new") == "new"
    with pytest.raises(FileNotFoundError, match="No snapshot in this store"):
        store.load()
    store.save(None)
    assert store.load_or(lambda: "new") is None


def test_wrong_calls_are_named_before_any_work(tmp_path):
    store = snapshot.Store(tmp_path / "run")
    with pytest.raises(TypeError, match="unknown load option 'rename'"):
        store.load_or(list, rename={})
    with pytest.raises(TypeError, match="takes a function"):
        store.load_or([])
    with pytest.raises(TypeError, match="metadata"):
        store.save(1, metadata={"x": object()})
    with pytest.raises(TypeError, match="metadata"):
        store.steps(1, 10, metadata={"x": object()})
    assert store.list() == []


def test_a_value_that_cannot_be_saved_leaves_the_earlier_file(tmp_path):
    snapshot.save("earlier", tmp_path / "file")
    with socket.socket() as conn, pytest.raises(snapshot.UnserializableError) as caught:
        snapshot.save({"members": [conn]}, tmp_path / "file")
    assert [problem.path for problem in caught.value.problems] == ["['members'][0]"]
    assert pickle.loads(pickle.dumps(caught.value)).problems == caught.value.problems
    assert snapshot.load(tmp_path / "file") == "earlier"


class Draws:
    def __reduce__(self):
        return random.random, ()


def test_without_restore_rng_even_a_load_that_draws_leaves_the_generators_alone(tmp_path):
    snapshot.save(Draws(), tmp_path / "file")
    before = random.getstate()
    assert 0 <= snapshot.load(tmp_path / "file", restore_rng=False) < 1
    assert random.getstate() == before


def test_a_run_that_holds_its_own_store_resumes_after_it_has_moved(tmp_path):
    def run(path, stop):
        store = snapshot.Store(path)
        state = store.load_or(lambda: {"store": store, "done": 0})
        for _ in state["store"].steps(state, stop):
            state["done"] += 1
        return state["done"]

    assert run(tmp_path / "old", 5) == 5
    (tmp_path / "old").rename(tmp_path / "new")
    assert run(tmp_path / "new", 8) == 8
    (tmp_path / "new").rename(tmp_path / "newer")
    with pytest.raises(snapshot.SnapshotError, match="load_or"):
        snapshot.load(tmp_path / "newer")["store"].steps({}, 10)
    assert [path.name for path in tmp_path.iterdir()] == ["newer"]


def test_a_saved_object_can_hold_another_store(tmp_path):
    store = snapshot.Store(tmp_path / "other", keep_last=1)
    store.save("earlier")
    snapshot.save({"store": store}, tmp_path / "file")
    again = snapshot.load(tmp_path / "file")["store"]
    again.save("later")
    assert [info.step for info in store.list()] == [1]


@pytest.mark.parametrize("background", [False, True])
def test_steps_go_on_from_load_or_and_from_earlier_steps(background, tmp_path):
    def run(store, stop):
        options = {"every": 2, "background": background, "metadata": lambda: {"n": len(done)}}
        for step in store.steps(lambda: done, stop, **options):
            done.append(step)

    store = snapshot.Store(tmp_path)
    done = store.load_or(list)
    run(store, 3)
    run(store, 5)
    store = snapshot.Store(tmp_path)
    done = store.load_or(list)
    run(store, 6)
    run(store, 6)

    assert done == store.load() == [0, 1, 2, 3, 4, 5]
    assert [(i.step, i.metadata["n"]) for i in store.list()] == [(n, n) for n in (2, 3, 4, 5, 6)]


def test_steps_refuses_to_restart_a_run_by_mistake(tmp_path):
    assert list(snapshot.Store(tmp_path).steps("state", 2)) == [0, 1]
    with pytest.raises(snapshot.SnapshotError, match="load_or"):
        snapshot.Store(tmp_path).steps("state", 4)
    assert list(snapshot.Store(tmp_path).steps("state", 4, start=1)) == [1, 2, 3]


class Callable:
    def __call__(self):
        raise AssertionError("it is the thing to save")


def test_steps_saves_a_callable_object_and_does_not_call_it(tmp_path):
    store = snapshot.Store(tmp_path)
    list(store.steps(Callable(), 1))
    assert isinstance(store.load(), Callable)


def test_a_background_save_keeps_the_state_and_the_metadata_of_its_call(tmp_path):
    store, array, labels = snapshot.Store(tmp_path), np.arange(1 << 20), {"scores": [1]}
    future = store.save_async(array, metadata=labels)
    array[:] = 0
    labels["scores"].append(2)
    assert np.array_equal(store.load(), np.arange(1 << 20))
    assert future.result().metadata == {"scores": [1]}


@pytest.mark.parametrize(
    "then",
    [
        snapshot.load,
        lambda path: snapshot.Store(path).load_or(list),
        lambda path: snapshot.Store(path).save("later") and snapshot.load(f"{path}@1"),
    ],
)
def test_a_loop_that_breaks_leaves_a_background_save_that_others_wait_for(
    tmp_path, monkeypatch, then
):
    finish = BackgroundSink.finish
    monkeypatch.setattr(BackgroundSink, "finish", lambda sink: (time.sleep(0.2), finish(sink)))
    state = []
    for step in snapshot.Store(tmp_path).steps(state, 5, every=1, background=True):
        if step == 1:
            break
        state.append(step)
    assert then(tmp_path) == [0]


BACKGROUND = """
    import resource, signal, sys, numpy as np, snapshot
    store, array = snapshot.Store("run"), np.random.default_rng(0).random(1 << 22)
    if sys.argv[1] != "fine":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
    store.save_async(array)
    if sys.argv[1] == "again":
        try:
            store.save(1)
        except OSError as error:
            print(error.__notes__[-1])
        print(store.save(1).step)
    sys.stderr = sys.stdout
"""


def test_a_normal_exit_waits_for_a_background_save(tmp_path):
    run_script(tmp_path, BACKGROUND, "fine")
    assert np.array_equal(snapshot.load(tmp_path / "run"), np.random.default_rng(0).random(1 << 22))


def test_a_background_failure_is_raised_by_the_next_save(tmp_path):
    printed = run_script(tmp_path, BACKGROUND, "again")
    assert printed == "raised by an earlier background save, whose result nobody read\n0\n"


def test_a_background_failure_that_nobody_read_is_printed_at_exit(tmp_path):
    printed = run_script(tmp_path, BACKGROUND, "exit")
    assert "a background save was lost" in printed
    assert "File too large" in printed


class Overtaken:
    """While it is being captured, nine other saves reach its store."""

    def __init__(self, folder, times):
        self.folder, self.times = folder, times

    def __getstate__(self):
        self.times -= 1
        for number in range(9 if self.times >= 0 else 0):
            snapshot.Store(self.folder, keep_last=1).save(number)
        return {"whole": True}


def test_a_save_that_is_overtaken_while_it_captures_starts_over(tmp_path):
    store = snapshot.Store(tmp_path, keep_last=1)
    assert store.save(Overtaken(tmp_path, 1)).id == 10
    assert vars(store.load()) == {"whole": True}
    with pytest.raises(snapshot.BusyError, match="That happened 5 times"):
        store.save(Overtaken(tmp_path, 5))
