"""What the search for program state adds to a save, with torch and RLlib imported.

Run with `python -m benchmarks.program_state`. The user's code is this script and the examples.
"""

import importlib
import pkgutil
import random
import tempfile
import time
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig

import examples.poet
import snapshot
from benchmarks import timing
from snapshot.actors.runtime.state import runtime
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

    def added_in_an_actor(self) -> float:
        import_examples()
        return added(self, runtime.baseline)


def import_examples() -> None:
    for module in pkgutil.iter_modules(examples.poet.__path__, "examples.poet."):
        if not module.name.endswith(("bipedal", "__main__")):
            importlib.import_module(module.name)


def added(obj: object, baseline: Baseline | None) -> float:
    """Seconds for each encode, with program state and settings less without."""

    def with_state() -> Any:
        return saving.encode(obj, baseline, in_place=True), process.capture(obj)

    medians = timing.medians(
        {
            "with": lambda: timing.seconds_each(with_state, 20),
            "without": lambda: timing.seconds_each(
                lambda: saving.encode(obj, None, in_place=True), 20
            ),
        },
        rounds=15,
    )
    return medians["with"] - medians["without"]


def main() -> None:
    ray.init(address="local", include_dashboard=False)
    import_examples()
    began = time.perf_counter()
    baseline = Baseline()
    print(f"Taking the baseline, once: {1000 * (time.perf_counter() - began):.0f} ms")
    member, actor = Member(), snapshot.actor(Member).remote()
    member.step(), ray.get(actor.step.remote())
    print(f"Added to a save in the driver: {1000 * added(member, baseline):.2f} ms")
    print(f"Added in an actor: {1000 * ray.get(actor.added_in_an_actor.remote()):.2f} ms")

    globals()["TABLE"] = np.ones(1 << 25)
    print(f"With an unchanged global of 256 MiB: {1000 * added(member, Baseline()):.0f} ms")
    with tempfile.TemporaryDirectory() as folder:
        store = snapshot.Store(folder)
        print(f"Its snapshot: {store.save(store.load_or(Member)).total_bytes:,} bytes")


if __name__ == "__main__":
    main()
