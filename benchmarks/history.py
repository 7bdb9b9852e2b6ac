"""`Store.history` of one scalar for each member, beside loading every snapshot to get the same.

It also times the commands `inspect` and `history` on that store.

python -m benchmarks.history [--mib 256] [--members 32] [--snapshots 200] [--folder DIR]
"""

import argparse
import os
import tempfile
from dataclasses import dataclass
from functools import partial

import numpy as np

import snapshot
from benchmarks.command_line import run
from benchmarks.timing import medians, seconds

LAYERS = 4
ROUNDS = 3
COMMAND_ROUNDS = 11
PATH = "population[*].score"


@dataclass
class Member:
    layers: list[np.ndarray]
    score: float = 0.0


def fill(store: snapshot.Store, mib: int, members: int, snapshots: int) -> None:
    """Each step gives every member a new score, and one layer of one member new weights."""
    rng = np.random.default_rng(0)
    length = (mib << 20) // members // LAYERS // 4
    population = [
        Member([rng.random(length, np.float32) for _ in range(LAYERS)]) for _ in range(members)
    ]
    for step in range(snapshots):
        for member in population:
            member.score += rng.normal()
        rng.random(
            dtype=np.float32, out=population[step % members].layers[step // members % LAYERS]
        )
        store.save({"population": population}, step)


def by_history(folder: str) -> list[list[float]]:
    return [row[PATH] for row in snapshot.Store(folder).history(PATH)]


def by_loading(folder: str) -> list[list[float]]:
    store = snapshot.Store(folder)
    return [[m.score for m in store.load(id=info.id)["population"]] for info in store.list()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=256, help="the size of the population")
    parser.add_argument("--members", type=int, default=32)
    parser.add_argument("--snapshots", type=int, default=200)
    parser.add_argument("--folder", help="on the disk to measure; by default the temporary folder")
    options = parser.parse_args()

    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        tempfile.TemporaryDirectory() as cache,
    ):
        fill(snapshot.Store(folder), options.mib, options.members, options.snapshots)
        assert by_history(folder) == by_loading(folder)  # This warms the page cache too.
        ways = {"history": by_history, "load each": by_loading}
        contenders = {name: partial(seconds, partial(way, folder)) for name, way in ways.items()}
        times = medians(contenders, ROUNDS, warm_ups=0)

        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        commands = {
            "python alone": ["-c", "pass"],
            "snapshot inspect": ["-m", "snapshot", "inspect", folder],
            "snapshot history": ["-m", "snapshot", "history", folder, PATH],
        }
        runs = {name: partial(run, words, environment) for name, words in commands.items()}
        times |= medians(runs, COMMAND_ROUNDS)

    print(f"{options.snapshots} snapshots of {options.mib} MiB in {options.members} members")
    for name, median in times.items():
        print(f"{name:<18}{median:8.3f} s")
    print(f"history is {times['load each'] / times['history']:.0f} times as fast as loading")


if __name__ == "__main__":
    main()
