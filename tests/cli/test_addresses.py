"""`runs/a@50` and `runs/a@best`, in Python and on the command line."""

import math
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import snapshot
from tests.compat.corpus import FORMAT_1


def fill(url, losses=(3.0, 1.0, math.nan, 2.0), **options):
    """Steps 0, 10, 20 and so on."""
    store = snapshot.Store(url, **options)
    with warnings.catch_warnings(action="ignore"):  # keep_best cannot rank a NaN.
        for number, loss in enumerate(losses):
            state = {"step": 10 * number, "weights": np.full(2, number)}
            store.save(state, 10 * number, metadata={"eval/loss": loss})
    return store


def step_at(path):
    return snapshot.load(path, select="step")


def test_a_step_and_the_best(place):
    fill(place.url, keep_best=("eval/loss", 4, "min"), keep_last=4)
    for kind in (str, Path):
        assert snapshot.load(kind(f"{place.url}@20"))["step"] == 20
        assert snapshot.arrays(kind(f"{place.url}@best"))["weights"].tolist() == [1, 1]
    assert step_at(f"{place.url}@best:eval/loss") == 10
    assert step_at(f"{place.url}@best:eval/loss:max") == 0
    target = {"step": None, "weights": (weights := np.zeros(2, int))}
    assert snapshot.load(f"{place.url}@30", into=target) is target and weights.tolist() == [3, 3]
    with pytest.raises(FileNotFoundError, match="the nearest steps are 10 and 20"):
        snapshot.load(f"{place.url}@15")


def test_a_path_that_exists_wins_and_making_one_warns(place):
    fill(f"{place.url}/a", losses=(1, 2))
    with pytest.warns(snapshot.SnapshotWarning, match=r"new file.*Store\.save"):
        snapshot.save({"step": "file"}, f"{place.url}/a@10")
    with pytest.warns(snapshot.SnapshotWarning, match="new store.*rewind or fork"):
        snapshot.Store(f"{place.url}/a@0").save({"step": "store"})
    with warnings.catch_warnings(action="error"):
        snapshot.save({"step": "again"}, f"{place.url}/a@10")
        snapshot.save({"step": "alone"}, f"{place.url}/lr@3")
        snapshot.Store(f"{place.url}/a@0").save({"step": "later"})
    names = ["a@10", "a@0", "a@0@0", "lr@3", "a"]
    found = [step_at(f"{place.url}/{name}") for name in names]
    assert found == ["again", "later", "store", "alone", 10]


def test_the_commands_take_the_same_names(run, tmp_path):
    store = fill(tmp_path / "a", keep_best=("eval/loss", 4, "min"), keep_last=4)
    best = f"{store.path}@best"
    assert run("inspect", best, "--json").json["step"] == 10
    assert run("verify", best, "--json").json["step"] == 10
    assert [each["step"] for each in run("list", best, "--json").json] == [10]
    assert "whole store" in run("prune", best, status=2).err
    assert "nearest step is 30" in run("rewind", store.path, 31, status=2).err
    run("fork", best, tmp_path / "b")
    assert step_at(tmp_path / "b@best") == 10
    assert run("rewind", best, "--json").json["step"] == 10
    assert "name of a new file" in run("export", best, f"{store.path}@0").err


def test_the_best_is_the_later_of_equals_and_never_abandoned(tmp_path):
    store = fill(tmp_path / "a", losses=(5, 5, 1, 9), keep_best=("eval/loss", 9))
    assert step_at(tmp_path / "a@best") == 30
    store.rewind(20)
    assert step_at(tmp_path / "a@best") == 10
    snapshot.Store(store.path).save({"step": "again"}, 10, metadata={"eval/loss": 0})
    assert (step_at(tmp_path / "a@best"), step_at(tmp_path / "a@10")) == (10, "again")
    with pytest.raises(FileNotFoundError, match=r"nearest step is 20.*abandoned step 30.*id 4"):
        store.load(30)
    assert store.load(id=4)["step"] == 30


def test_the_best_of_a_store_without_a_rule(tmp_path):
    old = shutil.copytree(FORMAT_1 / "store", tmp_path / "old")
    with pytest.raises(FileNotFoundError, match=r"@best:KEY:min.*'loss'"):
        snapshot.load(f"{old}@best")
    with pytest.raises(FileNotFoundError, match=r"under 'los'.*'loss'"):
        snapshot.load(f"{old}@best:los")
    found = [snapshot.load(f"{old}@best:loss{mode}", select="done") for mode in ("", ":min")]
    assert found == [2, 3]


def test_a_loop_goes_on_from_the_step_that_was_loaded(tmp_path):
    store = fill(tmp_path / "a")
    assert list(store.steps(snapshot.load(f"{store.path}@10"), 12)) == [10, 11]


def test_mistakes(tmp_path):
    fill(tmp_path / "a")
    snapshot.save(1, tmp_path / "file")
    for name, said in [
        ("a@last", "whole number"),
        ("a@-1", "whole number"),
        ("b@1", "No such file"),
        ("b@best", "No such file"),
        ("file@1", "single file"),
        ("file@best", "Not a store"),
    ]:
        with pytest.raises(FileNotFoundError, match=said):
            snapshot.load(tmp_path / name)
    with pytest.raises(TypeError, match="leave out step="):
        snapshot.arrays(tmp_path / "a@10", step=20)
    assert step_at((tmp_path / "a").as_uri() + "@10") == 10


def test_best_in_place_of_a_step(tmp_path):
    store = fill(tmp_path / "a", losses=(1, 2, 0), keep_best=("eval/loss", 1))
    with pytest.raises(TypeError, match=r"call snapshot\.load") as raised:
        store.load("best")
    assert step_at(str(raised.value).split("'")[-2]) == 10


def test_the_folder_around_stores(run, tmp_path):
    for name in ("b", "a"):
        fill(tmp_path / name, losses=(1,))
    (tmp_path / "logs").mkdir()
    for command in ("list", "inspect", "history", "verify", "prune", "repair"):
        assert run(command, tmp_path, status=2).err.endswith("stores inside it: a, b\n"), command
    assert "No snapshot" in run("list", tmp_path / "logs", status=2).err
