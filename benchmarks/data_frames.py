"""Saves of 256 MiB in columns: the extra memory, and the size on disk."""

import os
import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

import snapshot
from benchmarks.checkpoints.race import Settings, race, saving
from benchmarks.results import MIB, Role

ROWS = 256 * MIB // 64
"""Of 64 bytes: four numbers, and a string of 24 bytes with its offset."""


def make_table() -> pa.Table:
    rng = np.random.default_rng(0)
    offsets, letters = np.arange(ROWS + 1) * 24, rng.integers(97, 123, ROWS * 24, np.uint8)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(letters)]
    columns = {name: rng.standard_normal(ROWS) for name in "abcd"}
    return pa.table({**columns, "text": pa.Array.from_buffers(pa.large_string(), ROWS, buffers)})


def save_pickle(value: object, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(value, file, 5)
        file.flush()
        os.fsync(file.fileno())


def main() -> None:
    table = make_table()
    pa.set_memory_pool(pa.system_memory_pool())  # Its own pool would hide copies in what it keeps.
    makers = {
        "arrow": lambda: table,
        "arrow-slice": lambda: table[ROWS // 4 + 3 : ROWS // 2],
        "pandas": table.to_pandas,
        "polars": partial(pl.from_arrow, table),
    }
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(Path(folder), scale=1, rounds=5, budget=60)
        for name, make in makers.items():
            value = make()
            entries = [
                saving("snapshot", Role.OURS, partial(snapshot.save, value), settings, sized=True),
                saving("pickle 5", Role.PEER, partial(save_pickle, value), settings, sized=True),
            ]
            race(f"frames-{name}", f"Save {name}", entries, settings)


if __name__ == "__main__":
    main()
