"""How long `snapshot inspect` and `snapshot list` take on a large store.

Each run is a new process, beside one that only starts Python.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import numpy as np

import snapshot
from benchmarks.timing import medians, seconds

MEMBERS = 1000
SNAPSHOTS = 10
ROUNDS = 11


def fill(folder: str, gib: float) -> int:
    """A league of policies, saved again and again."""
    rng = np.random.default_rng(0)
    length = int(gib * 2**30) // MEMBERS // 4 // 8
    members: list[dict[str, Any]] = [
        {"score": 0.0, "layers": [rng.integers(2**63, size=length) for _ in range(4)]}
        for _ in range(MEMBERS)
    ]
    store = snapshot.Store(folder)
    for step in range(SNAPSHOTS):
        members[step]["layers"][0] += 1
        info = store.save({"members": members}, metadata={"reward": step / 7})
    return info.total_bytes


def run(arguments: list[str], environment: dict[str, str]) -> float:
    command = [sys.executable, *arguments]
    return seconds(lambda: subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=3.0, help="the size of each snapshot")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        size = fill(folder, parser.parse_args().gib)
        runs = {"python alone": ["-c", "pass"]}
        for words in ("inspect", "inspect --json", "list", "list --json"):
            runs[words] = ["-m", "snapshot", *words.split(), folder]
        # With bytecode at hand, as pip leaves an installed package.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        times = medians({name: partial(run, runs[name], environment) for name in runs}, ROUNDS)
    print(f"{SNAPSHOTS} snapshots of {size / 2**30:.1f} GiB in {4 * MEMBERS:,} arrays")
    for name, median in times.items():
        print(f"{name:<16}{median:.3f} s")


if __name__ == "__main__":
    main()
