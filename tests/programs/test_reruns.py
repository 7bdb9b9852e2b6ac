"""A loop that runs again in the same process, as a notebook's cell does."""

import argparse

import pytest

import snapshot

SET_UP = "import snapshot; total, notes = 0, []"
LOOP = """
for step in snapshot.Store(PATH).range(STOP, every=5, exclude=EXCLUDE):
    total += 1
    assert step != FAILS
"""


@pytest.fixture
def cell(tmp_path):
    namespace = {"__name__": "notebook"}

    def run(source, stop=10, fails=None, exclude=()):
        values = {"PATH": str(tmp_path), "STOP": stop, "FAILS": fails, "EXCLUDE": exclude}
        for name, value in values.items():
            source = source.replace(name, repr(value))
        exec(source, namespace)
        return namespace

    run(SET_UP)
    return run


def test_a_resume_names_what_it_overwrites(cell):
    cell(LOOP)["notes"].append("mine")
    with pytest.warns(snapshot.SnapshotAdvice, match="rerun-loop.*values of total, notes"):
        assert cell(LOOP, 15)["notes"] == []
    cell("notes.append('mine')")
    with pytest.warns(snapshot.SnapshotAdvice, match="rerun-loop.*values of total, step,"):
        namespace = cell(LOOP, 20, exclude=["notes"])
    assert (namespace["total"], namespace["notes"]) == (20, ["mine"])


@pytest.mark.parametrize("sets_up_again", [False, True])
def test_a_new_run_on_the_work_of_a_failed_one(cell, sets_up_again):
    with pytest.raises(AssertionError):
        cell(LOOP, fails=3)
    if sets_up_again:
        cell(SET_UP)
        assert cell(LOOP)["total"] == 10
        return
    with pytest.warns(snapshot.SnapshotAdvice, match="uncertain-step.*stopped at step 3"):
        cell(LOOP)


@pytest.mark.parametrize("remedy", ["none", "load", "start"])
def test_steps_after_a_step_that_was_left(tmp_path, remedy):
    store = snapshot.Store(tmp_path)
    done = store.load_or(list)
    for step in store.steps(done, 10, every=2):
        done.append(step)
        if step == 4:
            break
    if remedy == "none":
        with pytest.warns(snapshot.SnapshotAdvice, match="uncertain-step.*left inside step 4"):
            store.steps(done, 10)
        return
    done = store.load() if remedy == "load" else done
    for step in store.steps(done, 10, start=5 if remedy == "start" else None):
        done.append(step)
    assert done == list(range(10))


class Trainer:
    def __init__(self):
        self.steps = 0


def fit(trainer, path, stop, fails=None):
    for step in snapshot.Store(path).range(stop, every=2, exclude=["path", "stop", "fails"]):
        if step == fails:
            return
        (trainer[0] if type(trainer) is list else trainer).steps += 1


@pytest.mark.parametrize("wrapped", [lambda each: each, lambda each: [each]])
def test_rounds_on_one_store_undo_what_is_done_between_them(tmp_path, wrapped):
    trainer = Trainer()
    fit(wrapped(trainer), tmp_path, 4)
    trainer.steps += 100
    with pytest.warns(snapshot.SnapshotAdvice, match="rerun-loop.*values of trainer.*each round"):
        fit(wrapped(trainer), tmp_path, 8)
    assert trainer.steps == 8


@pytest.mark.filterwarnings("error")
def test_a_function_that_is_called_again_to_resume_gets_no_warning(tmp_path):
    def train(args, stop):
        trainer = Trainer()
        for _ in snapshot.Store(tmp_path / "a").range(stop, every=2, exclude=["stop"]):
            trainer.steps += args.stride
        return trainer.steps

    args = argparse.Namespace(stride=2)
    assert [train(args, 4), train(args, 8)] == [8, 16]
    fit(trainer := Trainer(), tmp_path / "b", 4, fails=3)
    fit(trainer, tmp_path / "b", 4)
    assert trainer.steps == 4
