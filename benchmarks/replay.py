"""SharedReplayBuffer beside cpprb, a buffer actor and pickle.

Run with `python -m benchmarks.replay [--only local actors save]`. Each round runs every contender
once, and the figures are medians over the rounds.
"""

import argparse
import multiprocessing
import pickle
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from multiprocessing.managers import SyncManager
from pathlib import Path
from typing import Any

import cpprb
import numpy as np
import ray

import snapshot
from benchmarks import disk
from benchmarks.timing import medians, seconds, seconds_each

SIZE = 100_000
WRITERS = 4
AUTH_KEY = b"benchmark"
ROW = {
    "obs": np.ones(4, np.float32),
    "act": 1,
    "rew": 1.0,
    "next_obs": np.ones(4, np.float32),
    "done": False,
}


def fields() -> dict[str, dict[str, Any]]:
    vector = {"shape": 4}
    return {"obs": {**vector}, "act": {"dtype": int}, "rew": {}, "next_obs": {**vector}, "done": {}}


def report(work: str, times: Mapping[str, float]) -> None:
    ours = times["ours"]
    for peer, theirs in times.items():
        if peer != "ours":
            print(
                f"{work:<34} {ours * 1e6:>10,.1f} us   {peer:<24} {theirs * 1e6:>12,.1f} us   "
                f"{theirs / ours:>6.1f}x"
            )


def local(rounds: int) -> None:
    uniform = {
        "ours": snapshot.SharedReplayBuffer(SIZE, fields()),
        "cpprb": cpprb.ReplayBuffer(SIZE, fields()),
    }
    prioritized = {
        "ours": snapshot.SharedReplayBuffer(SIZE, fields(), alpha=0.6),
        "cpprb": cpprb.PrioritizedReplayBuffer(SIZE, fields(), alpha=0.6),
    }

    def compare(work: str, buffers: Any, call: Callable[[Any], object], count: int) -> None:
        runs = {name: partial(seconds_each, partial(call, b), count) for name, b in buffers.items()}
        report(work, medians(runs, rounds))

    rng = np.random.default_rng(0)
    everything = {name: np.array([value] * SIZE) for name, value in ROW.items()}
    for kind, buffers in (("uniform", uniform), ("prioritized", prioritized)):
        more = {"priorities": rng.random(SIZE)} if buffers is prioritized else {}
        for buffer in buffers.values():
            buffer.add(**everything, **more)
        compare(f"add a row, {kind}", buffers, lambda buffer: buffer.add(**ROW), 2000)
        for n in (32, 256, 4096):
            compare(f"sample {n}, {kind}", buffers, lambda b, n=n: b.sample(n), 100)
    indexes, values = rng.integers(SIZE, size=256), rng.random(256)
    compare(
        "update 256 priorities", prioritized, lambda b: b.update_priorities(indexes, values), 100
    )


@ray.remote(num_cpus=0)
class BufferActor:
    def __init__(self) -> None:
        self.buffer = cpprb.ReplayBuffer(SIZE, fields())

    def add(self, row: dict[str, Any]) -> None:
        self.buffer.add(**row)


@ray.remote(num_cpus=0)
class Writer:
    def __init__(self, ours: Any, managed: bytes, actor: Any) -> None:
        # The manager's proxies connect as they are unpickled, and need the key by then.
        multiprocessing.current_process().authkey = AUTH_KEY
        theirs = pickle.loads(managed)
        self.adds = {
            "ours": lambda: ours.add(**ROW),
            "cpprb through a manager": lambda: theirs.add(**ROW),
            "buffer actor": lambda: ray.get(actor.add.remote(ROW)),
        }

    def write(self, contender: str, count: int) -> None:
        seconds_each(self.adds[contender], count)


def actors(rounds: int) -> None:
    """Seconds for each row, with all the writers adding at once."""
    multiprocessing.current_process().authkey = AUTH_KEY
    with SyncManager(authkey=AUTH_KEY) as manager:
        managed = cpprb.MPReplayBuffer(SIZE, fields(), ctx=manager, backend="SharedMemory")
        ray.init(address="local", include_dashboard=False, object_store_memory=100 << 20)
        ours, actor = snapshot.SharedReplayBuffer(SIZE, fields()), BufferActor.remote()
        writers = [Writer.remote(ours, pickle.dumps(managed), actor) for _ in range(WRITERS)]

        def run(contender: str, count: int) -> float:
            def write() -> None:
                ray.get([writer.write.remote(contender, count) for writer in writers])

            return seconds(write) / (count * WRITERS)

        counts = {"ours": 30_000, "cpprb through a manager": 60, "buffer actor": 120}
        runs = {name: partial(run, name, count) for name, count in counts.items()}
        report(f"add a row, {WRITERS} actors", medians(runs, rounds))
        ray.shutdown()


def save(rounds: int) -> None:
    """1 GiB that does not compress. pickle gets the bare array, as no cpprb buffer pickles."""
    rows, width = 1 << 18, 1024
    rng = np.random.default_rng(0)
    array = rng.integers(1 << 32, size=(rows, width), dtype=np.uint32)
    buffer = snapshot.SharedReplayBuffer(rows, {"obs": {"shape": width, "dtype": np.uint32}})
    buffer.add(obs=array)
    with tempfile.TemporaryDirectory() as folder:
        store = snapshot.Store(Path(folder, "store"), keep_last=2)
        path = Path(folder, "pickle")

        def ours() -> float:
            buffer.add(obs=rng.integers(1 << 32, size=(rows // 100, width), dtype=np.uint32))
            return seconds(partial(store.save, buffer))

        def theirs() -> float:
            elapsed = seconds(partial(disk.dump_durably, array, path))
            disk.remove(path)
            return elapsed

        report(
            "save 1 GiB after 1% was added",
            medians({"ours": ours, "pickle with fsync": theirs}, rounds),
        )


def main() -> None:
    parts = {"local": local, "actors": actors, "save": save}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.rounds)


if __name__ == "__main__":
    main()
