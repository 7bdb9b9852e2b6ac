"""Data frames for the fixtures: `python -m tests.compat.data_frames sharing|columns FILE`.

The first release wrote `format-1/pandas.snapshot` from `sharing`. Do not change what these return.
"""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import snapshot

COLUMNS = {
    "float": lambda: np.arange(6.0),
    "long": lambda: np.arange(40.0),
    "object": lambda: pd.Series(list("abcdef"), dtype=object),
    "str": lambda: list("abcdef"),
    "python str": lambda: pd.array(list("abcdef"), "string[python]"),
    "masked": lambda: pd.array([1, 2, 3, None, 5, 6], "Int64"),
    "category": lambda: pd.Categorical(list("abcabc")),
    "zoned": lambda: pd.date_range("2020-01-01", periods=6, tz="UTC"),
    "interval": lambda: pd.interval_range(0, 6),
}


def with_a_twin(frame):
    frame["twin"] = frame["a"]
    return []


OPERATIONS = {
    "twin": with_a_twin,
    "shallow": lambda frame: [frame.copy(deep=False), frame.reset_index(drop=True)],
    "column": lambda frame: [frame["a"], frame[["b"]], frame["b"].to_frame()],
    "rows": lambda frame: [frame[:4], frame.iloc[1::2]],
    "renamed": lambda frame: [frame.rename(columns=str.upper), frame.assign(c=frame["b"])],
    "index": lambda frame: [frame.set_index("a"), pd.Index(frame["b"])],
    "levels": lambda frame: [frame.set_index(["a", "b"], drop=False)],
    "from index": lambda frame: [index := pd.Index(frame["a"].copy()), pd.Series(index)],
    "concat": lambda frame: [pd.concat([frame, frame.add_prefix("x")], axis=1)],
    "transposed": lambda frame: [frame.T, frame.iloc[1]],
}


def sharing():
    """Lists of pandas objects that share memory until one is written to."""
    cases = {}
    for kind, column in COLUMNS.items():
        for name, derive in OPERATIONS.items():
            frame = pd.DataFrame({"a": column(), "b": column()})
            cases[kind, name] = [frame, *derive(frame)]
    return cases


def columns():
    table = pa.table({"score": pa.chunked_array([[1.0, 2.0], [3.0]]), "name": ["a", None, "c"]})
    frame = pd.DataFrame({"score": [1.0, 2.0, 3.0]})
    return {
        "table": table,
        "batch": table.to_batches()[0],
        "polars": pl.from_arrow(table),
        "pandas": frame.assign(best=frame["score"]),
    }


if __name__ == "__main__":
    snapshot.save(globals()[sys.argv[1]](), sys.argv[2])
