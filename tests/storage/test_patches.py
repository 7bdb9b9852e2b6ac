"""Scattered changes are written as patches, which load, prune and heal like any chunk."""

from itertools import pairwise

import numpy as np
import pytest

import snapshot
from snapshot.storage.chunks import PATCH, chunks_of
from tests.processes import run_script
from tests.storage import plain_reader
from tests.storage.places import load


def table(rows=8192):
    return np.random.default_rng(0).random((rows, 64))


def scatter(array, share, seed):
    array[np.random.default_rng(seed).integers(len(array), size=int(share * len(array)))] += 1


def entries(stored):
    return [c for part in stored.parts() for c in chunks_of(stored.summary.packs, part.chunks)]


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(("share", "most"), [(0.01, 0.25), (0.001, 0.08)])
def test_little_is_written_and_every_save_loads(local, share, most, background):
    store, array, written = snapshot.Store(local.url, keep_last=2), table(), []
    store.save(array)
    for step in range(30):
        scatter(array, share, step)
        info = store.save_async(array).result() if background else store.save(array)
        written.append(info.written_bytes)
        assert np.array_equal(store.load(), array)
        assert local.size() < 3 * array.nbytes
    assert np.mean(written) < most * array.nbytes and not local.leftovers()


def test_patches_follow_an_array_that_moves_and_serve_every_reader(place, tmp_path):
    store, array = snapshot.Store(place.url), table()
    store.save({"a": array})
    scatter(array, 0.01, 0)
    assert store.save({"new": np.arange(999), "b": array}).written_bytes < array.nbytes / 20
    assert np.array_equal(store.load(select="['b']"), array)
    reader = place.store().open().reader(0)
    reader.read_into(reader.sizes.index(array.nbytes), middle := bytearray(300_001), 100_003)
    assert middle == array.tobytes()[100_003:400_004]
    assert np.array_equal(store.fork(tmp_path / "fork").load()["b"], array)
    assert not store.repair().lost


def test_a_new_process_reads_and_reuses_them_as_the_format_says(local, tmp_path):
    store, array = snapshot.Store(local.url), table()
    for seed in range(3):
        scatter(array, 0.01, seed)
        store.save(array)
    assert plain_reader.read(local.url)[2] == [load(local.store().open())]
    program = f"""
        import snapshot
        store = snapshot.Store({local.url!r})
        array = store.load()
        print(array.sum(), store.save(array).written_bytes < 20_000)
    """
    assert run_script(tmp_path, program) == f"{array.sum()} True\n"


def test_dense_changes_make_no_patch(local):
    store, array = snapshot.Store(local.url), table()
    store.save(array)
    scatter(array, 0.9, 0)
    store.save(array)
    assert all(chunk.codec != PATCH for chunk in entries(local.store().open()))


@pytest.mark.parametrize("how", ["parity", "live run"])
@pytest.mark.parametrize("which", ["base", "patch"])
def test_damage_to_either_is_found_and_healed(local, which, how):
    store, array = snapshot.Store(local.url, redundancy=how == "parity"), table()
    store.save([array])
    array[5::512] += 1
    store.save([array])
    chunks = entries(local.store().open())
    chunk = chunks[next(n for n, c in enumerate(chunks) if c.codec == PATCH) - (which == "base")]
    local.flip(f"packs/{chunk.pack.name}", chunk.offset + 100)
    if how == "live run":
        with pytest.raises(snapshot.CorruptError):
            store.load()
        with pytest.warns(snapshot.SnapshotWarning, match=r"Healed \[0\] in"):
            store.save([array])
    else:
        assert np.array_equal(store.load()[0], array) and store.repair().healed
    assert np.array_equal(store.load(0)[0], table()) and np.array_equal(store.load(1)[0], array)
    assert not store.repair().lost


@pytest.mark.parametrize("fault", ["bit", "sector"])
def test_a_base_is_healed_by_a_run_that_has_changed_it_since(local, fault):
    store, array, saved = snapshot.Store(local.url), table(1536), []
    for step in range(4):
        array[step::512] += 1
        saved.append(array.copy())
        store.save([array])
    base = [a for a, b in pairwise(entries(local.store().open())) if b.codec == PATCH][1]
    name, at = f"packs/{base.pack.name}", (base.offset + 100_000) // 4096 * 4096
    if fault == "bit":
        local.flip(name, at)
    else:
        local.write(name, local.read(name)[:at] + bytes(4096) + local.read(name)[at + 4096 :])
    array[9::512] += 1
    with pytest.warns(snapshot.SnapshotWarning, match=r"Healed \[0\] in 4 snapshots"):
        store.save([array, np.arange(999)])
    for step, expected in enumerate([*saved, array]):
        assert np.array_equal(store.load(step)[0], expected)


def test_patches_begin_again_after_a_spell_of_dense_changes(local):
    store, array = snapshot.Store(local.url, keep_last=1), table(140_000)
    for _ in range(3):
        array += 1
        store.save(array)
    for seed in range(3):
        scatter(array, 0.01, seed)
        written = store.save(array).written_bytes
    assert written < array.nbytes / 20 and np.array_equal(store.load(), array)
