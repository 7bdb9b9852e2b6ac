"""numpy's arrays, scalars and dtypes, and the memory that they share."""

import array

import numpy as np

from tests.compat.format_1.output import save


def write():
    whole, owner = np.arange(100.0).reshape(10, 10), bytearray(range(8))
    fixed, things = np.arange(3), np.empty(2, object)
    fixed.flags.writeable = False
    things[:] = [[1, 2], "text"]
    save(
        "arrays",
        {
            "whole": whole,
            "view": whole[::-2, 1],
            "columns": np.asfortranarray(whole.astype(">i4")),
            "fixed": fixed,
            "empty": np.empty((0, 3), np.float16),
            "records": np.array([(1, 2.5)], [("a", "u1"), ("b", "<f4")]),
            "things": things,
            "masked": np.ma.masked_array([1, 2, 3], [False, True, False]),
            "owner": owner,
            "over": np.frombuffer(owner, np.uint8)[2:],
            "stdlib": array.array("h", [1, -2]),
            "scalars": [np.float32(1.5), np.longlong(2), np.datetime64("2020-01-02")],
            "dtype": np.dtype("<f8", metadata={"unit": "m"}),
        },
    )
