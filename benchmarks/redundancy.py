"""What `redundancy=True` adds to a full save. Run with `python -m benchmarks.redundancy`."""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import snapshot
from benchmarks import timing
from benchmarks.results import FOLDER, MIB


def main() -> None:
    state = [np.random.default_rng(n).standard_normal(4 * MIB, np.float32) for n in range(16)]
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, parent in (("the disk", FOLDER), ("tmpfs", Path("/dev/shm"))):
        costs: dict[bool, list[tuple[int, float]]] = {False: [], True: []}
        contenders = {flag: partial(save, state, parent, flag, costs[flag]) for flag in costs}
        seconds = timing.medians(contenders, rounds=9)
        for flag, spent in costs.items():
            written, cpu = np.median(spent, axis=0)
            print(
                f"256 MiB to {name}, redundancy={flag}: {1000 * seconds[flag]:.0f} ms, "
                f"{1000 * cpu:.0f} ms of CPU, {written / MIB:.1f} MiB"
            )


def save(state: object, parent: Path, redundancy: bool, costs: list[tuple[int, float]]) -> float:
    folder, cpu = tempfile.mkdtemp(dir=parent), time.process_time()
    info = snapshot.Store(folder, redundancy=redundancy).save(state)
    costs.append((info.written_bytes, time.process_time() - cpu))
    shutil.rmtree(folder)
    return info.seconds or 0.0


if __name__ == "__main__":
    main()
