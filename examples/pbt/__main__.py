"""Run with `python -m examples.pbt --store DIR`. Kill it, and the same command goes on."""

import argparse
import hashlib
import sys
from pathlib import Path
from typing import Any

import ray
from ray import tune

import snapshot.tune
from examples.pbt.experiment import TRAINABLE, new_tuner, search_space


def digest(results: Any) -> str:
    """A hash of every member's learning rate and weights."""
    total = hashlib.sha256()
    for result in sorted(results, key=lambda result: result.metrics["trial_id"]):
        algorithm = snapshot.tune.load(result.checkpoint)
        total.update(repr(algorithm.config.lr).encode())
        for weights in algorithm.get_module().state_dict().values():
            total.update(weights.numpy().tobytes())
    return total.hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", required=True, help="the folder of the experiment")
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--members", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=512)
    options = parser.parse_args()
    if options.members < 2:
        parser.error("--members must be 2 or more")
    if options.batch_size < 64:
        parser.error("--batch-size must be 64 or more")
    folder = Path(options.store).expanduser().resolve()
    if (folder / "ray-snapshot-store").exists():
        parser.error(f"{folder} is a store of snapshots, not an experiment: name another folder")

    ray.init(address="local", num_cpus=options.members, include_dashboard=False)
    space = search_space(options.members, options.seed, options.batch_size)
    if tune.Tuner.can_restore(folder):
        tuner = tune.Tuner.restore(str(folder), TRAINABLE, param_space=space)
    else:
        tuner = new_tuner(folder, space, options.members, options.iterations, options.seed)
    results = tuner.fit()
    if results.errors:
        raise results.errors[0]
    if (done := results[0].metrics["training_iteration"]) != options.iterations:
        sys.exit(f"stopped after {done} iterations; Tune keeps the --iterations of the first run")
    print("digest", digest(results))


if __name__ == "__main__":
    main()
