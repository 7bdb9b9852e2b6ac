"""Small arrays are written while the rest is encoded, and that changes nothing that is saved."""

import os
import resource
import time
import weakref

import numpy as np
import pytest

import snapshot
from tests.storage.places import KIB, MIB, Hook


def arrays(count=400):
    rng = np.random.default_rng(0)
    return [rng.random(8 * KIB + number) for number in range(count)]


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def open_files(folder):
    paths = (os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd"))
    return [path for path in paths if path.startswith(str(folder))]


def wait_for_writes(folder):
    deadline = time.monotonic() + 60
    while bytes_in(folder) < 8 * MIB:
        assert time.monotonic() < deadline, "nothing was written during the encoding"
        time.sleep(0.01)


@pytest.fixture(params=["file", "store"])
def save(request, tmp_path):
    if request.param == "store":
        return snapshot.Store(tmp_path / "s").save
    return lambda state: snapshot.save(state, tmp_path / "s")


def test_each_array_is_written_once_and_early(save, tmp_path):
    state = arrays()
    save([state, Hook(lambda: wait_for_writes(tmp_path))])
    assert bytes_in(tmp_path) < 1.01 * sum(array.nbytes for array in state)
    loaded = snapshot.load(tmp_path / "s")[0]
    assert all(map(np.array_equal, loaded, state))

    snapshot.save([loaded, Hook(lambda: wait_for_writes(tmp_path / "again"))], tmp_path / "again/s")


def test_an_array_that_changes_or_is_shared_after_its_early_write(save, tmp_path):
    state = arrays()

    def change():
        wait_for_writes(tmp_path)
        state[0][5] = -1

    save([state, Hook(change), state[1][3:]])
    loaded, _, view = snapshot.load(tmp_path / "s")
    assert loaded[0][5] == -1 and all(map(np.array_equal, loaded, state))
    assert np.shares_memory(view, loaded[1])


def test_a_later_save_writes_only_the_changed_arrays(tmp_path):
    store, state = snapshot.Store(tmp_path, keep_last=1), arrays()
    store.save(state)
    state[7] += 1
    state[9][0] = 2
    assert store.save(state).written_bytes < 200 * KIB
    assert all(map(np.array_equal, store.load(), state))


def test_a_refused_save_leaves_nothing_behind(save, tmp_path):
    state = arrays()
    with pytest.raises(snapshot.UnserializableError, match="generator"):
        save([state, Hook(lambda: wait_for_writes(tmp_path)), (each for each in state)])
    assert bytes_in(tmp_path) == 0
    assert open_files(tmp_path) == []


def test_a_failed_early_write_raises_the_disks_error(save, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            save(arrays())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert bytes_in(tmp_path) == 0


def test_a_background_save_lets_go_of_the_arrays_at_once(tmp_path):
    state = arrays()
    first = weakref.ref(state[0])
    future = snapshot.Store(tmp_path).save_async(state)
    state.clear()
    assert first() is None
    future.result()


def test_tensors_beside_an_actor(cluster, save, tmp_path):
    import ray
    import torch

    @ray.remote(num_cpus=0)
    class Holder:
        def __init__(self):
            self.weights = np.arange(MIB)

        def total(self):
            return self.weights.sum()

    tensors, holder = [torch.tensor(array) for array in arrays()], Holder.remote()
    ref = ray.put(np.random.default_rng(1).random(9 * MIB))  # Enough for a write of its own.
    save([tensors, Hook(lambda: wait_for_writes(tmp_path)), holder, ref])
    assert bytes_in(tmp_path) < 1.01 * (sum(each.nbytes for each in tensors) + 80 * MIB)
    loaded, _, holder, _ = snapshot.load(tmp_path / "s")
    assert all(map(torch.equal, loaded, tensors))
    assert ray.get(holder.total.remote()) == np.arange(MIB).sum()
