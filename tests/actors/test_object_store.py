"""An array that actors got from the object store is written once, and shared again at a load."""

import json

import numpy as np
import pytest
import ray

import snapshot
from tests.processes import run_script

MIB = 1 << 20

SEARCH = """
import hashlib, json, os, sys
import numpy as np
import ray, snapshot

TABLE = None

def place(array):
    "The file and the offset of its first byte, if it lies in memory that is shared."
    for line in open("/proc/self/maps"):
        span, mode, offset, _, inode = line.split()[:5]
        start, stop = (int(each, 16) for each in span.split("-"))
        if start <= array.ctypes.data < stop and mode.endswith("s"):
            return f"{inode}:{int(offset, 16) + array.ctypes.data - start}"

@snapshot.actor(num_cpus=0)
class Worker:
    def __init__(self, seed, noise, other):
        global TABLE
        self.rng, self.theta, self.other = np.random.default_rng(seed), np.zeros(100), other["a"]
        self.noise = noise[::2].reshape(2, -1) if seed else noise
        self.head, TABLE = noise[:10], noise

    def step(self):
        at = self.rng.integers(1000)
        self.theta += self.noise.flat[at : at + 100] * self.head[3] + self.other.flat[at]
        self.theta += TABLE[at]
        return self.theta.tobytes()

    def places(self):
        assert not any(each.flags.writeable for each in (self.noise, self.head, self.other))
        return [place(self.noise), place(self.head), place(TABLE), place(self.other)]

def start():
    rng = np.random.default_rng(0)
    noise = ray.put(rng.normal(size=1 << 20))
    other = ray.put({"first": np.ones(9), "a": np.asfortranarray(rng.normal(size=(512, 512)))})
    workers = [Worker.remote(seed, noise, other) for seed in range(2)]
    return {"workers": workers, "noise": noise, "tail": ray.get(noise)[1000:], "seen": b""}

ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
facts = []
for folder, stop in map(str.split, sys.argv[1:]):
    store = snapshot.Store(folder)
    run = store.load_or(start)
    for _ in store.steps(run, int(stop)):
        run["seen"] += b"".join(ray.get([worker.step.remote() for worker in run["workers"]]))
    info = store.save(run, step=int(stop))
    places = ray.get([worker.places.remote() for worker in run["workers"]])
    table = ray.get(run["noise"])
    assert place(run["tail"]) == place(table[1000:])
    digest = hashlib.sha256(run["seen"] + run["tail"].tobytes()).hexdigest()
    facts.append([digest, info.total_bytes, place(table), places])
    for worker in run["workers"]:
        ray.kill(worker)
print(json.dumps(facts))
"""


def test_a_table_is_written_once_and_shared_after_each_resume(tmp_path, no_cluster):
    def search(*runs):
        return json.loads(run_script(tmp_path, SEARCH, *runs).splitlines()[-1])

    facts = search("unbroken 6", "broken 2") + search("broken 4", "broken 6")
    assert facts[-1][0] == facts[0][0]
    for _, total, table, places in facts:
        assert 10 * MIB < total < 10.2 * MIB
        assert table and places[0][3] and places == [[table] * 3 + [places[0][3]]] * 2

    # Neither reading it nor loading it alone needs a cluster.
    noise = np.random.default_rng(0).normal(size=MIB)
    arrays = snapshot.arrays(tmp_path / "broken")
    assert np.array_equal(arrays["['workers'][1].noise"], noise[::2].reshape(2, -1))
    tail = snapshot.load(tmp_path / "broken", select="['tail']")
    assert np.array_equal(tail, noise[1000:]) and not tail.flags.writeable
    assert not ray.is_initialized()


@ray.remote(num_cpus=0)
class Plain:
    def __init__(self, table):
        self.table = table

    def total(self):
        return self.table.sum(), self.table.flags.writeable

    def address(self):
        return self.table.ctypes.data


@pytest.mark.usefixtures("cluster")
def test_clone_into_copy_state_and_a_background_save(tmp_path):
    table = np.random.default_rng(0).normal(size=MIB // 8)
    run = [Plain.remote(ray.put(table)), ray.get(ray.put(table))]
    store = snapshot.Store(tmp_path)
    assert store.save_async(run).result().total_bytes < 1.1 * MIB
    copies = [snapshot.clone(run), store.load(into=run)]
    source, target = (actor for actor, _ in copies)
    before = ray.get(target.address.remote())
    snapshot.copy_state(source, target)
    assert ray.get(target.address.remote()) == before
    for actor, own in copies:
        assert ray.get(actor.total.remote()) == (table.sum(), False)
        assert np.array_equal(own, table)


@pytest.mark.usefixtures("cluster")
def test_a_few_elements_and_many_small_arrays_stay_with_their_holder(tmp_path):
    few = ray.get(ray.put(np.arange(MIB)))[:5]
    assert snapshot.save(few, tmp_path / "few").total_bytes < 20_000
    rollouts = ray.get(ray.put([np.full(15_000, n) for n in range(80)]))
    snapshot.save(rollouts, tmp_path / "many")
    assert np.array_equal(snapshot.load(tmp_path / "many", restore_rng=False), rollouts)
