"""numpy's arrays, scalars and dtypes, and the memory that they share."""

import array

import numpy as np

import snapshot
from tests.compat.corpus import FORMAT_1, load

WHOLE = np.arange(100.0).reshape(10, 10)


def test_arrays():
    graph = load("arrays")
    np.testing.assert_array_equal(graph["whole"], WHOLE, strict=True)
    np.testing.assert_array_equal(graph["columns"], WHOLE.astype(">i4"), strict=True)
    assert graph["columns"].flags.f_contiguous
    assert graph["fixed"].tolist() == [0, 1, 2] and not graph["fixed"].flags.writeable
    assert (graph["empty"].shape, graph["empty"].dtype) == ((0, 3), np.float16)
    assert graph["records"].tolist() == [(1, 2.5)] and graph["records"].dtype.names == ("a", "b")
    assert graph["things"].tolist() == [[1, 2], "text"]
    assert graph["masked"].tolist() == [1, None, 3]
    assert graph["stdlib"] == array.array("h", [1, -2])


def test_views_share_their_memory():
    graph = load("arrays")
    graph["whole"][9, 1], graph["owner"][2] = -1, 99
    assert graph["view"].tolist() == [-1, 71, 51, 31, 11]
    assert graph["over"].tolist() == [99, 3, 4, 5, 6, 7]


def test_scalars_and_dtypes():
    graph = load("arrays")
    assert graph["scalars"] == [1.5, 2, np.datetime64("2020-01-02")]
    assert list(map(type, graph["scalars"])) == [np.float32, np.longlong, np.datetime64]
    assert graph["dtype"] == np.float64 and graph["dtype"].metadata == {"unit": "m"}


def test_one_array_is_read_by_its_path():
    path = FORMAT_1 / "arrays.snapshot"
    np.testing.assert_array_equal(snapshot.arrays(path)["['whole']"], WHOLE)
    np.testing.assert_array_equal(snapshot.load(path, select="['view']"), WHOLE[::-2, 1])
