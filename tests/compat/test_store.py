"""A store that has moved since it was written, and whose snapshots hold it."""

import shutil

import pytest

import snapshot
from tests.compat.corpus import FORMAT_1


@pytest.fixture
def store(tmp_path):
    return snapshot.Store(shutil.copytree(FORMAT_1 / "store", tmp_path / "moved"), keep_last=2)


def test_each_snapshot_is_listed_and_loads(store):
    listed = [(info.id, info.step, info.metadata) for info in store.list()]
    assert listed == [(2, 2, {"loss": 0.25}), (3, 3, {"loss": 0.125})]
    for step in (2, 3):
        run = store.load(step, restore_rng=False)
        assert run["done"] == step and run["table"].tolist() == list(range(500))
        assert run["store"] is store


def test_the_run_goes_on(store):
    run = store.load_or(dict, restore_rng=False)
    for _ in run["store"].steps(run, 5, every=1):
        run["done"] += 1
    assert [info.step for info in store.list()] == [4, 5]
    last = store.load(restore_rng=False)
    assert last["done"] == 5 and last["table"].tolist() == list(range(500))
