import array
import pickle
from multiprocessing.shared_memory import SharedMemory

import ml_dtypes
import numpy as np
import pytest
import torch

import snapshot
from tests.inspection.subjects import Box

GRID = np.arange(600.0).reshape(20, 30)
RECORD = np.dtype([("a", "u1"), ("b", "<f8", (2,)), ("c", [("d", "S2")])], align=True)


@pytest.fixture
def saved(tmp_path):
    def save(value):
        snapshot.save(value, tmp_path / "file")
        return snapshot.arrays(tmp_path / "file")

    return save


@pytest.mark.parametrize(
    "original",
    [
        GRID.T,
        GRID[::-2, 3::4],
        GRID.astype(">i4"),
        GRID.astype(np.longlong),
        np.broadcast_to(GRID[0], (5, 30)),
        np.zeros((0, 3)),
        np.array(3),
        np.array([True, False]),
        np.array(["ab", "c"]),
        np.array(["2020-01-01"], "M8[D]"),
        np.ones(40, RECORD),
        np.frombuffer(bytearray(range(16)), "u2", offset=2),
        np.frombuffer(bytearray(range(256)) * 400, "u4")[::3],
        np.frombuffer(array.array("d", [1, 2]), "f8"),
    ],
)
@pytest.mark.parametrize("beside", [None, GRID])
def test_values_shape_and_dtype(saved, original, beside):
    np.testing.assert_array_equal(saved(Box(x=original, y=beside))["x"], original, strict=True)


@pytest.mark.parametrize(
    "tensor",
    [
        torch.arange(12).reshape(3, 4).T[1:],
        torch.tensor([1 + 2j]).conj(),
        torch.tensor([1 + 2j]).conj().imag,
        torch.tensor([True]),
        torch.empty(0, 2),
        torch.nn.Parameter(torch.ones(2, dtype=torch.float16)),
    ],
)
def test_tensors(saved, tensor):
    np.testing.assert_array_equal(saved([tensor])["[0]"], tensor.numpy(force=True), strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_come_as_float32(saved, name):
    tensor = torch.linspace(-3, 3, 50).to(getattr(torch, name))
    expected = tensor.float().numpy()
    arrays = saved([tensor, expected.astype(getattr(ml_dtypes, name))])
    np.testing.assert_array_equal(arrays["[0]"], expected, strict=True)
    np.testing.assert_array_equal(arrays["[1]"], expected, strict=True)


def test_arrays_and_tensors_in_shared_memory(saved):
    segment = SharedMemory(create=True, size=64)
    try:
        numbers = np.ndarray(4, np.int32, segment.buf, 16)
        numbers[:] = [1, 2, 3, 4]
        arrays = saved(Box(segment=segment, x=numbers, t=torch.from_numpy(numbers)[::2]))
        assert (list(arrays["x"]), list(arrays["t"])) == ([1, 2, 3, 4], [1, 3])
    finally:
        segment.unlink()


def test_what_is_listed(saved):
    shared = {"w": np.ones(2)}
    model = torch.nn.Module()
    model.fc = torch.nn.Linear(1, 1)
    arrays = saved(
        Box(
            model=model,
            first=shared,
            deeper=[shared],
            masked=np.ma.array([1, 2], mask=[0, 1]),
            sparse=torch.eye(2).to_sparse(),
            objects=np.array([None]),
            meta=torch.empty(2, device="meta"),
            rng=np.random.default_rng(0),
        )
    )
    listed = {"model.fc.weight", "model.fc.bias", "first['w']", "masked", "masked._mask"}
    assert {p for p in arrays if "fill" not in p} == listed | {"sparse.indices", "sparse.values"}
    assert len(arrays) == len(list(arrays))
    assert "deeper[0]['w']" in arrays
    for absent in ("objects", "meta", "model", "nothing", "[", 3):
        assert absent not in arrays and arrays.get(absent) is None
    with pytest.raises(KeyError, match=r"model \(.*Module\) is not an array"):
        arrays["model"]


def test_it_cannot_be_changed(saved):
    arrays = saved([np.zeros(2)])
    with pytest.raises(TypeError, match="does not support item assignment"):
        arrays["[0]"] = np.ones(2)
    arrays["[0]"][:] = 1
    assert not arrays["[0]"].any()
    assert not pickle.loads(pickle.dumps(arrays["[0]"])).any()


def test_steps_of_a_store(tmp_path):
    store = snapshot.Store(tmp_path / "store")
    for step in (5, 10):
        store.save([np.array(step)], step)
    assert snapshot.arrays(tmp_path / "store")["[0]"] == 10
    assert snapshot.arrays(tmp_path / "store", step=5)["[0]"] == 5
    with pytest.raises(FileNotFoundError, match="step 6"):
        snapshot.arrays(tmp_path / "store", step=6)
