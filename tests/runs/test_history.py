"""Which step a loop starts at, and what rewinds, forks and a second run do to a store."""

import gc
import signal
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

import snapshot
from snapshot.storage import rewind as storage_rewind
from tests.processes import run_script
from tests.storage.conftest import local, place, s3, s3_port  # noqa: F401
from tests.storage.places import Hook


def go(store, run, stop, **options):
    """Returns the steps that ran."""
    ran = []
    for step in store.steps(run, stop, **{"every": 10, **options}):
        run["done"].append(step)
        ran.append(step)
    return ran


def new():
    return {"done": [], "weights": np.arange(100_000.0)}


def steps_of(store, **options):
    return [info.step for info in store.list(**options)]


@pytest.fixture
def store(tmp_path):
    """With snapshots of the steps 10 to 80."""
    store = snapshot.Store(tmp_path / "run")
    go(store, new(), 80)
    return snapshot.Store(store.path)


class Run(dict):
    pass


def holding_itself():
    run = new()
    run["self"] = run
    return run


@pytest.mark.parametrize("factory", [new, lambda: Run(new()), holding_itself])
@pytest.mark.parametrize("how", ["object", "function", "into", "path"])
def test_after_a_rollback_by_hand_no_step_is_skipped(tmp_path, factory, how):
    store = snapshot.Store(tmp_path)
    run = store.load_or(factory)
    for step in store.steps(run, 10, every=4):
        if step == 7:
            break
        run["done"].append(step)
    run = (
        snapshot.load(tmp_path)
        if how == "path"
        else store.load(into=run if how == "into" else None)
    )
    for step in store.steps((lambda: run) if how == "function" else run, 10, every=4):
        run["done"].append(step)
    assert run["done"] == list(range(10)) and steps_of(store) == [4, 8, 10]


def test_a_loop_over_an_older_snapshot_rewinds_at_its_first_commit(store, caplog):
    store.load_or(new)
    run = store.load(30)
    steps = store.steps(run, 50, every=10)
    assert [next(steps) for _ in range(10)] == list(range(30, 40))
    assert steps_of(store)[-1] == 80 and "rewound" not in caplog.text
    assert list(steps) == list(range(40, 50))
    assert steps_of(store) == [10, 20, 30, 40, 50] and caplog.text.count("to step 30") == 1
    assert [i.step for i in store.list(abandoned=True) if i.abandoned] == [40, 50, 60, 70, 80]
    assert go(store, run, 40, start=30) == list(range(30, 40))
    assert steps_of(store) == [10, 20, 30, 40]


def test_the_fallback_past_a_damaged_rewind_advises_another(store):
    store.rewind(30)
    max(Path(store.path).glob("**/*.manifest")).write_bytes(b"damaged")
    with pytest.warns(snapshot.SnapshotWarning, match="Fell back to step 80.*rewind again"):
        snapshot.Store(store.path).load_or(new)
    store.rewind(30)
    assert len(snapshot.Store(store.path).load_or(new)["done"]) == 30


def test_a_look_at_an_old_snapshot_moves_nothing(store):
    run = store.load_or(new)
    old = store.load(30)
    for _ in range(20):  # Each new dict may have the address of the one that was just dropped.
        assert len(store.load(20)["done"]) == 20
        assert list(store.steps({"run": run}, 80)) == []
    run["opponent"] = old
    assert go(store, run, 90) == list(range(80, 90))
    assert steps_of(store, abandoned=True) == steps_of(store) == list(range(10, 100, 10))


def test_a_loop_over_something_that_only_holds_a_loaded_object_is_advised(store):
    store.load_or(new)
    with pytest.warns(snapshot.SnapshotAdvice, match="uncertain-step.*loaded at step 30.*step 80"):
        store.steps([store.load(30)], 90)


def test_a_loop_over_members_of_an_older_snapshot_is_advised(store):
    run, old = store.load_or(new), store.load(30)
    assert not list(store.steps(lambda: [run["done"], old["weights"]], 80))  # An old opponent.
    with pytest.warns(snapshot.SnapshotAdvice, match="uncertain-step.*loaded at step 30.*step 80"):
        store.steps(lambda: {"weights": old["weights"]}, 90)


@pytest.mark.parametrize("collect", [gc.collect, lambda: time.sleep(0.05)])
def test_a_loaded_object_is_not_kept_alive(store, collect):
    weights = weakref.ref(store.load()["weights"])
    while weights() is not None:
        collect()
    assert weights() is None


def test_a_collection_frees_a_loaded_object_that_only_garbage_holds(store, no_automatic_collection):
    cycle = [store.load()]
    cycle.append(cycle)
    weights = weakref.ref(cycle[0]["weights"])
    del cycle
    gc.collect()
    assert weights() is None


def test_a_script_does_not_end_while_its_dropped_state_is_being_freed(tmp_path):
    source = """
        import threading, time, snapshot

        begun = threading.Event()

        class Slow:
            def __del__(self):
                begun.set()
                time.sleep(0.3)
                print("freed")

        snapshot.Store("run").load_or(lambda: [Slow()])
        begun.wait()
    """
    assert run_script(tmp_path, source) == "freed\n"


def test_a_warm_start_begins_at_0_and_a_fork_carries_the_count(store, tmp_path):
    warm = snapshot.Store(tmp_path / "warm")
    assert go(warm, warm.load_or(lambda: store.load(30)), 2) == [0, 1]

    fork = store.fork(tmp_path / "fork", 30, keep_last=1)
    Path(store.path).rename(tmp_path / "gone")
    run = fork.load_or(new)
    assert go(fork, run, 50) == list(range(30, 50)) and run["done"] == list(range(50))
    assert [(info.step, info.parent) for info in fork.list()] == [(50, (store.path, 30, 3))]
    with pytest.raises(FileExistsError, match="needs a new store"):
        fork.fork(warm.path)
    assert steps_of(warm) == [2]


def test_a_rewind_copies_no_data_and_can_be_undone(place):  # noqa: F811
    store = snapshot.Store(place.url)
    go(store, store.load_or(new), 50)
    info = store.rewind(20)
    assert (info.step, info.id) == (20, 6) and info.written_bytes < 5000 < info.total_bytes
    assert steps_of(store) == [10, 20] and steps_of(store, abandoned=True) == [10, 30, 40, 50, 20]
    assert len(store.load()["done"]) == 20 and len(store.load(id=4)["done"]) == 40
    with pytest.raises(FileNotFoundError, match="No snapshot with step 40"):
        store.load(40)
    assert store.rewind(20) == info

    go(store, store.load_or(new), 30)
    store.rewind(id=4)
    assert [(i.step, i.id) for i in store.list()] == [(10, 1), (20, 2), (30, 3), (40, 8)]
    assert [info.id for info in store.prune(abandoned=True)] == [5, 6, 7]
    assert [len(store.load(step)["done"]) for step in steps_of(store)] == [10, 20, 30, 40]


def test_a_kill_just_after_a_rewind_resumes_from_there(store, tmp_path):
    program = """
        import os, sys, snapshot
        store = snapshot.Store("run")
        if sys.argv[1:]:
            store.rewind(30)
            os.kill(os.getpid(), 9)
        run = store.load_or(dict)
        for step in store.steps(run, 35):
            run["done"].append(step)
        print(run["done"] == list(range(35)), [info.step for info in store.list()])
    """
    run_script(tmp_path, program, "rewind", status=-signal.SIGKILL)
    assert run_script(tmp_path, program) == "True [10, 20, 30, 35]\n"


def test_the_keep_rules_pass_over_abandoned_snapshots_and_max_bytes_drops_them_first(tmp_path):
    store = snapshot.Store(tmp_path, keep_last=2, keep_best=("score", 1))
    rng = np.random.default_rng(0)
    for step, score in enumerate([5, 1, 9]):
        store.save(rng.random(100_000), step, metadata={"score": score})
    store.rewind(1)
    for step in (2, 3, 4):
        store.save(rng.random(100_000), step, metadata={"score": 0})
    assert [(i.step, i.abandoned) for i in store.list(abandoned=True)] == [
        (2, True),
        (1, False),
        (3, False),
        (4, False),
    ]
    assert [i.id for i in snapshot.Store(tmp_path, max_bytes=3_400_000).prune()] == [3]
    store.save(0, metadata={"score": 7})
    assert len(list(tmp_path.glob("snapshots/*/*"))) == len(store.list()) == 2


def test_a_fallback_from_damage_never_lands_on_an_abandoned_snapshot(store):
    store.rewind(30)
    go(store, store.load_or(new), 50)
    for id in (9, 11):
        manifest = next(Path(store.path).glob(f"snapshots/*/*{id:03}.manifest"))
        manifest.write_bytes(manifest.read_bytes()[:-1] + b"?")
    next(Path(store.path).glob("snapshots/*/*010.manifest")).unlink()
    with pytest.warns(snapshot.SnapshotWarning, match="Fell back to step 30"):
        run = store.load_or(new)
    assert go(store, run, 40) == list(range(30, 40)) and steps_of(store) == [10, 20, 30, 40]


def test_a_rewind_that_races_with_a_pruner_is_undone(store, monkeypatch):
    commit = storage_rewind._commit_copy

    def after_a_prune(*arguments):
        monkeypatch.undo()
        snapshot.Store(store.path, keep_last=1).prune()
        return commit(*arguments)

    monkeypatch.setattr(storage_rewind, "_commit_copy", after_a_prune)
    with pytest.raises(FileNotFoundError, match="pruned meanwhile"):
        store.rewind(30)
    assert steps_of(store) == [80] and len(store.load()["done"]) == 80


def job(path, seed, **options):
    store = snapshot.Store(path, keep_last=2)
    return store.steps(store.load_or(lambda: {"seed": seed}), 100, every=10, **options)


def take(steps, count):
    return [next(steps) for _ in range(count)]


@pytest.mark.parametrize("background", [False, True])
def test_a_second_job_conflicts_before_anything_is_lost(place, background):  # noqa: F811
    first, second = job(place.url, 1), job(place.url, 2, background=background)
    take(first, 35)
    with pytest.raises(snapshot.ConflictError, match="now step 30"):
        take(second, 25)
    store = snapshot.Store(place.url)
    assert steps_of(store) == [20, 30] and store.load() == {"seed": 1}

    requeued = job(place.url, 3)
    assert take(requeued, 11)[-1] == 40
    with pytest.raises(snapshot.ConflictError):
        take(first, 10)
    store.rewind(30)
    with pytest.raises(snapshot.ConflictError):
        take(requeued, 10)
    assert steps_of(store) == [30]


def test_a_commit_that_comes_in_the_middle_of_a_save_conflicts_only_if_a_loop_made_it(tmp_path):
    rival, store = job(tmp_path, 1), snapshot.Store(tmp_path, keep_last=1)
    steps = store.steps(overtaken := Hook(lambda: snapshot.Store(tmp_path).save(0)), 9, every=1)
    assert take(steps, 3) == [0, 1, 2]
    snapshot.Store(tmp_path).save(0)
    overtaken.action = lambda: take(job(tmp_path, 2), 20)
    with pytest.raises(snapshot.ConflictError):
        next(steps)
    assert steps_of(store)[-1] in (10, 20)
    with pytest.raises(snapshot.ConflictError):
        take(rival, 11)


def test_an_object_goes_on_after_a_rewind_only_if_it_came_from_that_snapshot(store):
    latest, old = store.load_or(new), store.load(30)
    store.rewind(30)
    with pytest.raises(snapshot.ConflictError):
        go(store, latest, 90)
    assert go(store, old, 40)[0] == 30 and steps_of(store) == [10, 20, 30, 40]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda store: store.rewind(), TypeError, "a step or an id"),
        (lambda store: store.rewind(35), FileNotFoundError, "with step 35"),
        (lambda store: store.rewind(id=99), FileNotFoundError, "with id 99"),
        (lambda store: store.rewind(30, reseed=-1), ValueError, "reseed"),
        (lambda store: store.load(30, id=3), TypeError, "not both"),
        (lambda store: store.fork(store.path), FileExistsError, "new store"),
    ],
)
def test_a_wrong_call_changes_nothing(store, call, error, words):
    before = store.list(abandoned=True)
    with pytest.raises(error, match=words):
        call(store)
    assert store.list(abandoned=True) == before


@pytest.mark.parametrize("how", ["into", "rebound"])
def test_a_load_inside_a_loop_is_warned_of_and_the_count_goes_on(tmp_path, how):
    store = snapshot.Store(tmp_path)
    run = store.load_or(new)
    with pytest.warns(snapshot.SnapshotAdvice, match="uncertain-step.*loaded at step 4 inside"):
        for step in store.steps(run if how == "into" else lambda: run, 10, every=4):  # noqa: B023
            if step == 6:
                run = store.load(into=run if how == "into" else None)
    assert go(store, run, 12) == [10, 11]


@pytest.mark.parametrize("method", ["save", "save_async"])
def test_a_plain_save_after_a_loop_keeps_its_count(tmp_path, method):
    for stop in (5, 5, 8):
        store = snapshot.Store(tmp_path)
        run = store.load_or(new)
        go(store, run, stop)
        getattr(store, method)(run)
        store.list()
    assert run["done"] == list(range(8))


def test_a_plain_save_in_the_middle_of_a_step_needs_its_number(store):
    run = store.load_or(new)
    for step in store.steps(run, 81):
        store.save(run, step)
        with pytest.warns(snapshot.SnapshotAdvice, match="uncertain-step.*step 80 with no step="):
            store.save(run)
