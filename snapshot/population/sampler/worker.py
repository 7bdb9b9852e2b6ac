"""What runs inside each of a pool's actors."""

import random
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import GeneratorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import ray
import wrapt

from snapshot.actors import actor


@dataclass(frozen=True)
class Job:
    """A function and the arguments that all of its calls have in common."""

    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


@actor
class SamplerWorker:
    """One actor of a pool. Snapshots name this class and its attributes."""

    def __init__(self) -> None:
        self.namespace = SimpleNamespace()
        self.torch_seed: int | None = None
        self.after_restore()

    def after_restore(self) -> None:
        # Importing torch just to seed it would cost every numpy worker a second and much memory.
        wrapt.register_post_import_hook(self._seed_torch, "torch")

    def seed(self, seed: int) -> None:
        self._seed(seed, seed, seed)

    def call(self, job: Job, *own_args: Any) -> Any:
        args = map(_resolved, job.args)
        kwargs = {name: _resolved(value) for name, value in job.kwargs.items()}
        result = job.fn(self.namespace, *own_args, *args, **kwargs)
        if isinstance(result, GeneratorType):  # Ray would send its first item as the whole result.
            raise TypeError("fn returned a generator, which cannot leave its worker: return a list")
        return result

    def run(self, job: Job, seed: int, collection: int, number: int) -> Any:
        """One run of `run_collect`, whose random numbers must not depend on who runs it."""
        words = np.random.SeedSequence(seed, spawn_key=(collection, number)).generate_state(6)
        # `random` and numpy are the same algorithm: equal words would give them equal streams.
        self._seed(_joined(words[:2]), words[2:4], _joined(words[4:]))
        return self.call(job, number)

    def _seed(self, for_random: int, for_numpy: Any, for_torch: int) -> None:
        random.seed(for_random)
        np.random.seed(for_numpy)
        self.torch_seed = for_torch
        if "torch" in sys.modules:
            self._seed_torch(sys.modules["torch"])

    def _seed_torch(self, torch: ModuleType) -> None:
        if self.torch_seed is not None:
            torch.manual_seed(self.torch_seed)


def _joined(words: Any) -> int:
    return int(words[0]) << 32 | int(words[1])


def _resolved(value: Any) -> Any:
    """As in any Ray call, a ref that is itself an argument arrives as its value."""
    return ray.get(value) if isinstance(value, ray.ObjectRef) else value
