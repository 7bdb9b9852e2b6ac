"""One policy out of 1,000 with `select=`, against loading them all."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray

import snapshot
from benchmarks.timing import medians, seconds

POLICIES = 1000
ROUNDS = 9
LAYERS = ((64, 128), (128, 128), (128, 64))
"""About 130 KiB a policy, in float32."""


def numpy_policy(rng: np.random.Generator) -> dict[str, np.ndarray]:
    policy = {}
    for layer, shape in enumerate(LAYERS):
        policy[f"w{layer}"] = rng.standard_normal(shape, np.float32)
        policy[f"b{layer}"] = rng.standard_normal(shape[1], np.float32)
    return policy


def torch_policy(rng: np.random.Generator) -> Any:
    import torch

    return torch.nn.Sequential(*(torch.nn.Linear(*shape) for shape in LAYERS))


def measure(name: str, policies: Any, make: Callable[[np.random.Generator], Any]) -> None:
    rng = np.random.default_rng(0)
    for number in range(POLICIES):
        policies[f"p{number}"] = make(rng)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "league.snapshot"
        size = snapshot.save({"policies": policies}, path).total_bytes
        policies.clear()

        def load_one() -> object:
            return snapshot.load(path, select=f"['policies']['p{rng.integers(POLICIES)}']")

        loads = {"all": partial(snapshot.load, path), "one": load_one}
        times = medians({key: partial(seconds, load) for key, load in loads.items()}, ROUNDS)
    whole, part = times["all"], times["one"]
    print(
        f"{name:<28}{size / 2**20:>6.0f} MiB   all {whole * 1e3:>7.1f} ms   "
        f"one {part * 1e3:>5.1f} ms   {whole / part:>5.1f}x"
    )


def main() -> None:
    measure("dicts of numpy arrays", {}, numpy_policy)
    measure("torch modules", {}, torch_policy)
    ray.init(address="local", include_dashboard=False, object_store_memory=600 << 20)
    measure("PolicyMap of numpy policies", snapshot.PolicyMap(8), numpy_policy)


if __name__ == "__main__":
    main()
