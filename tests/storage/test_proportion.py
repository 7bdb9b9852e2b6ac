"""Work and memory follow the size of what is saved or loaded, not that of its surroundings."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import snapshot
from snapshot.storage import Repository, Retention, auto_prune
from snapshot.storage.backends.local import LocalBackend
from snapshot.storage.prune import Pruner
from snapshot.storage.stored_snapshot import StoredSnapshot
from tests.storage.places import KIB, MIB, commit, load, noise, save


def resident():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * KIB


@pytest.mark.parametrize("compress", [False, True])
def test_untouched_zeros_take_no_memory_after_a_load(tmp_path, compress):
    buffer = np.zeros(256 * MIB, np.uint8)
    buffer[:MIB] = buffer[-1] = 7
    snapshot.save(buffer, tmp_path / "s", compress=compress)
    before = resident()
    loaded = snapshot.load(tmp_path / "s")
    assert resident() - before < 32 * MIB
    assert np.array_equal(loaded, buffer)
    live = [np.ones_like(buffer[: 4 * MIB])]
    snapshot.save([buffer[: 4 * MIB].copy()], tmp_path / "s")
    assert snapshot.load(tmp_path / "s", into=live)[0].sum() == 7 * MIB


def test_zeros_between_scattered_rows_take_no_memory_either(tmp_path):
    buffer = np.zeros(256 * MIB, np.uint8)
    buffer[:: 2 * MIB] = 7
    snapshot.save(buffer, tmp_path / "s")
    before = resident()
    loaded = snapshot.load(tmp_path / "s")
    assert resident() - before < 48 * MIB
    assert np.array_equal(loaded, buffer)


def test_a_small_part_reuses_its_chunks_without_reading_a_large_parts_table(local, monkeypatch):
    store, small = local.store(), [noise(100 * KIB)]
    large = [noise(KIB)] * 20_000
    commit(store.begin(), [[b"first"], large, small])
    read, lengths = LocalBackend.read, []
    with store.begin() as draft:
        with monkeypatch.context() as patch:
            patch.setattr(LocalBackend, "read", lambda *a: lengths.append(a[3]) or read(*a))
            parts = draft.write_handle.write([small])
        stored = draft.commit([*parts, *draft.write_handle.write([large])], {})
    assert sum(lengths) < KIB and stored.summary.written_bytes == 0
    assert load(stored) == small


@pytest.mark.parametrize(
    "limits", [{"keep_last": 40}, {"keep_last": 2, "keep_every": 2}, {"keep_every": 3}]
)
def test_a_resumed_run_reads_few_manifests_and_prunes_as_much(local, monkeypatch, limits):
    rng, blobs = random.Random(0), [noise(2 * KIB, seed) for seed in range(4)]
    store = Repository(local.url, Retention(**limits))
    opened, open_manifest = [], StoredSnapshot.open_manifest
    monkeypatch.setattr(
        StoredSnapshot, "open_manifest", lambda *a: opened.append(a[1]) or open_manifest(*a)
    )
    for step in range(130):
        blobs[rng.choice([1, 2, 2, 3, 3, 3])] = noise(2 * KIB, 10 + step)
        opened.clear()
        if step % 3 == 0:  # As after a resume.
            auto_prune.forget(store._listing.backend)
        save(store, *blobs)
        assert step < 110 or len(set(opened)) < 16
    assert not Pruner(store._listing, Retention(**limits)).plan() and not local.leftovers()
    for stored in store.list():
        stored.verify()
    save(local.store(keep_last=3), *blobs)
    assert len(store.list()) == 3 and not local.leftovers()
