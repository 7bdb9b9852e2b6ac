"""Writes the fixtures of format 2's stores, and of APPO's learner.

Run `python -m tests.compat.format_2_storage FOLDER`.
"""

import sys
from pathlib import Path

import numpy as np

import snapshot


def state(step):
    """Its array is the same in every version of numpy, and does not compress."""
    words = np.arange(1, 2049, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    words[0] = step
    return {"words": words}


def write_store(path):
    """With parity, patches, a config and a rewind."""
    store = snapshot.Store(path, redundancy=True)
    run = store.load_or(lambda: state(0), {"rate": 0.5})
    for step in store.steps(run, 3, every=1):
        run["words"][0] = step + 1
    store.rewind(2)


def write_learner(path):
    from ray.rllib.algorithms.appo import APPOConfig

    from tests.libraries.algorithms import asynchronous

    algorithm = asynchronous(APPOConfig()).build_algo()
    algorithm.train()
    snapshot.save(algorithm.learner_group._learner, path)
    algorithm.stop()


if __name__ == "__main__":
    write_store(Path(sys.argv[1], "patched-store"))
    write_learner(Path(sys.argv[1], "bytecode-appo-learner.snapshot"))
