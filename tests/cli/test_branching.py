"""`snapshot rewind` and `snapshot fork`, and abandoned snapshots in the other commands."""

import numpy as np
import pytest

import snapshot


@pytest.fixture
def store(tmp_path):
    store = snapshot.Store(tmp_path / "my run")
    for step in (10, 20, 30, 40):
        store.save({"step": step, "rng": np.random.default_rng(0)}, step)
    return store


def test_a_rewind_is_listed_undone_and_pruned(run, store):
    assert "step 20. It keeps 2 abandoned snapshots" in run("rewind", f"{store.path}@20").out
    assert [each["step"] for each in run("list", store.path, "--json").json] == [10, 20]
    assert run("list", store.path, "--abandoned").out.count("abandoned") == 2
    assert "No snapshot with step 30" in run("inspect", f"{store.path}@30", status=2).err
    assert run("verify", store.path, "--all").out.count("ok") == 5

    assert run("rewind", store.path, "--id", 3, "--json").json["step"] == 30
    assert "Removed 0 snapshots" in run("prune", store.path).out
    assert "Removed 2 snapshots and kept 3" in run("prune", store.path, "--abandoned").out
    run("rewind", store.path, 10)
    assert store.load()["step"] == 10


def test_a_fork_names_its_parent_and_can_be_reseeded(run, store, tmp_path):
    first = run("fork", f"{store.path}@20", tmp_path / "a", "--json").json
    assert first["parent"] == {"path": store.path, "step": 20, "id": 2}
    assert f"{store.path}, step 20" in run("inspect", tmp_path / "a").out
    run("fork", store.path, tmp_path / "b", "--step", 20, "--reseed", 7)
    same, other = (snapshot.load(tmp_path / name) for name in "ab")
    assert same["step"] == other["step"] == 20
    assert same["rng"].random() == np.random.default_rng(0).random() != other["rng"].random()


def test_mistakes_are_named_and_change_nothing(run, store, tmp_path, saved):
    for arguments, words in [
        (["rewind", store.path], "say where to rewind to"),
        (["rewind", f"{store.path}@20", "--id", 1], "name the snapshot once"),
        (["rewind", f"{store.path}@25"], "No snapshot with step 25"),
        (["rewind", saved(1), 0], "single file"),
        (["fork", store.path, store.path], "needs a new store"),
        (["fork", tmp_path / "nowhere", tmp_path / "new"], "No snapshot"),
    ]:
        assert words in run(*arguments, status=2).err
    assert len(store.list()) == 4 and not (tmp_path / "new").exists()
