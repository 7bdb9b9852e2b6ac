"""Restoring 16 torch actors with `preload=True`, beside Ray's own start of them.

Run with `python -m benchmarks.preload`. Each time ends with every actor's first optimizer step,
and includes the start of the fork server.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ray

import snapshot
from benchmarks import timing
from benchmarks.rollback import ACTORS, Learner, train
from snapshot.actors.restore.coordinator import end_actors


def until_trained(start: Callable[[], list[Any]]) -> float:
    began = time.perf_counter()
    train(members := start())
    elapsed = time.perf_counter() - began
    end_actors(members)
    time.sleep(2)  # For their processes to end.
    return elapsed


def main() -> None:
    ray.init(address="local", include_dashboard=False, log_to_driver=False)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/saved"

        def start() -> list[Any]:
            return [Learner.remote() for _ in range(ACTORS)]

        train(members := start())
        snapshot.save(members, path)
        end_actors(members)
        starts = {"Ray's start": start, "preload=True": partial(snapshot.load, path, preload=True)}
        contenders = {name: partial(until_trained, each) for name, each in starts.items()}
        medians = timing.medians(contenders, rounds=3, warm_ups=0)
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.1f} s, {medians[next(iter(starts))] / seconds:.1f}x")


if __name__ == "__main__":
    main()
