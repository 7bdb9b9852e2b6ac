"""A store whose snapshots share data, and hold the store itself."""

import shutil

import numpy as np

import snapshot
from tests.compat.corpus import FORMAT_1, HERE


def write():
    if (FORMAT_1 / "store").exists():
        return
    store = snapshot.Store(f"{HERE}/first-place", keep_last=2)
    run = {"store": store, "table": np.arange(500), "done": 0}
    for _ in store.steps(run, 3, every=1, metadata=lambda: {"loss": 1 / 2 ** run["done"]}):
        run["done"] += 1
    shutil.copytree(store.path, FORMAT_1 / "store")
