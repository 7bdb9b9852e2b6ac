"""Five actors share a table of 100 MiB: the bytes written, and each actor's private memory."""

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import ray

import snapshot
from benchmarks.results import MIB

ACTORS = 5


@snapshot.actor(num_cpus=0)
class Worker:
    def __init__(self, noise: np.ndarray) -> None:
        self.noise = noise

    def private_bytes(self) -> int:
        self.noise.sum()
        (kib,) = re.findall(r"RssAnon:\s*(\d+) kB", Path("/proc/self/status").read_text())
        return int(kib) << 10


def report(when: str, run: dict[str, Any], store: snapshot.Store) -> None:
    private = max(ray.get([worker.private_bytes.remote() for worker in run["workers"]]))
    info = store.save(run)
    print(
        f"{when:<24}private in an actor {private / MIB:>4.0f} MiB   "
        f"snapshot {info.total_bytes / MIB:>6.1f} MiB   "
        f"written {info.written_bytes / MIB:>6.1f} MiB"
    )
    for worker in run["workers"]:
        ray.kill(worker)
    run.clear()


def main() -> None:
    ray.init(address="local", include_dashboard=False, object_store_memory=300 * MIB)
    noise = ray.put(np.random.default_rng(0).standard_normal(25 * MIB, np.float32))
    run = {"noise": noise, "workers": [Worker.remote(noise) for _ in range(ACTORS)]}
    del noise
    with tempfile.TemporaryDirectory() as folder:
        store = snapshot.Store(folder)
        report("at the start", run, store)
        report("after a load", store.load(), store)
        report("after a second load", store.load(), store)


if __name__ == "__main__":
    main()
