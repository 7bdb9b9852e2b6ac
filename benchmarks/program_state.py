"""What the search for program state adds to a save, with torch and RLlib imported.

Run with `python -m benchmarks.program_state`. The user's code is this script and the examples.
"""

import importlib
import pkgutil
import random
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig

import examples.poet
import snapshot
from benchmarks import timing
from snapshot.actors.runtime import state
from snapshot.program import process, saving
from snapshot.program.baseline import Baseline

SETTINGS = {"rate": 1e-3, "layers": [64, 64]}
RNG = random.Random(0)


class Member:
    steps = 0

    def __init__(self) -> None:
        self.model, self.config = torch.nn.Linear(4, 2), PPOConfig().lr

    def step(self) -> float:
        Member.steps += 1
        return SETTINGS["rate"] * RNG.random()

    def added_in_an_actor(self) -> str:
        import_examples()
        return added(self, state.runtime.baseline)


def import_examples() -> None:
    for module in pkgutil.iter_modules(examples.poet.__path__, "examples.poet."):
        if not module.name.endswith(("bipedal", "__main__")):
            importlib.import_module(module.name)


def added(obj: object, baseline: Baseline) -> str:
    """The search alone, and all that an encode gains: the search, the state and the settings."""

    def search() -> Any:
        baseline.refresh()
        return list(baseline.changed([type(obj)]))

    works = {
        "search": search,
        "with": lambda: (saving.encode(obj, baseline, in_place=True), process.capture(obj)),
        "without": lambda: saving.encode(obj, None, in_place=True),
    }
    timed = {name: partial(timing.seconds_each, work, 20) for name, work in works.items()}
    ms = {name: 1000 * seconds for name, seconds in timing.medians(timed, rounds=15).items()}
    gain = ms["with"] - ms["without"]
    return f"the search takes {ms['search']:.2f} ms, and a save gains {gain:.2f} ms"


def main() -> None:
    ray.init(address="local", include_dashboard=False)
    import_examples()
    began = time.perf_counter()
    baseline = Baseline()
    print(f"Taking the baseline, once: {1000 * (time.perf_counter() - began):.0f} ms")
    member, actor = Member(), snapshot.actor(Member).remote()
    member.step(), ray.get(actor.step.remote())
    print(f"In the driver: {added(member, baseline)}")
    print(f"In an actor: {ray.get(actor.added_in_an_actor.remote())}")

    globals()["TABLE"] = np.ones(1 << 25)
    print(f"With an unchanged global of 256 MiB: {added(member, Baseline())}")
    with tempfile.TemporaryDirectory() as folder:
        store = snapshot.Store(folder)
        print(f"Its snapshot: {store.save(store.load_or(Member)).total_bytes:,} bytes")


if __name__ == "__main__":
    main()
