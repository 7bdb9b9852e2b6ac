"""Rolling 16 torch actors back in place, beside ending them and loading anew.

Run with `python -m benchmarks.rollback`. Each time runs from the failure to the end of the next
optimizer step of every actor.
"""

import logging
import tempfile
import time
import warnings
from functools import partial
from typing import Any

import ray
import torch

import snapshot
from benchmarks import timing

ACTORS = 16


@snapshot.actor(num_cpus=0)
class Learner:
    def __init__(self) -> None:
        self.model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(4)))
        self.optimizer = torch.optim.Adam(self.model.parameters())

    def step(self) -> None:
        self.optimizer.zero_grad()
        self.model(torch.randn(8, 256)).sum().backward()
        self.optimizer.step()


def train(members: list[Any]) -> None:
    ray.get([member.step.remote() for member in members])


class Run:
    def __init__(self, folder: str) -> None:
        self.store = snapshot.Store(folder, keep_last=1)
        self.members = self.store.load_or(lambda: [Learner.remote() for _ in range(ACTORS)])

    def in_place(self, victim: Any = None) -> float:
        """The actor that dies is `victim`, or else a helper that is not in the snapshot."""
        times: list[float] = []

        def step(members: list[Any], number: int) -> None:
            train(members)
            if number % 2:
                times.append(time.perf_counter())
                if len(times) == 1:
                    dead = helper if victim is None else members[victim]
                    ray.kill(dead)
                    ray.get(dead.__ray_ready__.remote())

        helper = ray.remote(num_cpus=0)(type("Helper", (), {})).remote()
        done = self.store.list()[-1].step if self.store.list() else 0
        self.store.run(self.members, step, (done or 0) + 2, every=1)
        return times[1] - times[0]

    def anew(self) -> float:
        began = time.perf_counter()
        for member in self.members:
            ray.kill(member)
        self.members = self.store.load()
        train(self.members)
        return time.perf_counter() - began


def main() -> None:
    warnings.filterwarnings("ignore", "unreached-actors")
    logging.getLogger("snapshot").setLevel(logging.ERROR)
    ray.init(address="local", include_dashboard=False)
    with tempfile.TemporaryDirectory() as folder:
        run = Run(folder)
        contenders = {
            "in place, all 16 alive": run.in_place,
            "in place, 1 of 16 dead": partial(run.in_place, 0),
            "ended and loaded anew": run.anew,
        }
        medians = timing.medians(contenders, rounds=3, warm_ups=0)
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.2f} s, {medians['ended and loaded anew'] / seconds:.1f}x")


if __name__ == "__main__":
    main()
