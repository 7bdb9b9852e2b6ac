"""A store of format 2 with parity, patches, a config and a rewind, and APPO's learner."""

import shutil

import numpy as np
import pytest

import snapshot
from snapshot.storage import open_snapshot
from snapshot.storage.chunks import PATCH, chunks_of
from tests.compat.corpus import FIXTURES, RUNS_BYTECODE
from tests.compat.format_2_storage import state
from tests.storage.places import LocalPlace

FORMAT_2 = FIXTURES / "format-2"


def test_it_opens_whole_heals_and_takes_new_saves(tmp_path):
    store = snapshot.Store(shutil.copytree(FORMAT_2 / "patched-store", tmp_path / "s"))
    assert [info.step for info in store.list(abandoned=True)] == [1, 3, 2]
    stored = open_snapshot(store.path)
    chunks = list(chunks_of(stored.summary.packs, stored.parts()[0].chunks))
    base = chunks[[chunk.codec for chunk in chunks].index(PATCH) - 1]
    LocalPlace(tmp_path / "s").flip(f"packs/{base.pack.name}", base.offset + 5000)
    assert len(store.repair().healed) == 4
    with pytest.raises(snapshot.RestoreError, match="rate"):
        store.load_or(dict, {"rate": 1})
    run = store.load(restore_rng=False)
    assert list(store.steps(run, 3)) == [2]
    for step in (1, 2):
        assert np.array_equal(store.load(step, restore_rng=False)["words"], state(step)["words"])


def test_an_appo_learner(cluster):
    path = FORMAT_2 / "bytecode-appo-learner.snapshot"
    if not RUNS_BYTECODE:
        with pytest.raises(snapshot.RestoreError, match="bytecode of Python"):
            snapshot.load(path)
        return
    learner = snapshot.load(path, restore_rng=False)
    try:
        assert learner._learner_thread.is_alive() and learner._submitted_updates == 1
    finally:
        learner.shutdown()
