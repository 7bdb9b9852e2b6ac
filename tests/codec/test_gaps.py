"""A slice that is stored without its base computes as it did."""

import numpy as np
import pytest
import torch

import snapshot
from tests.codec.trips import stored_bytes, trip

TABLE = np.random.default_rng(0).random((2000, 41), np.float32)
SLICES = {
    "all columns but one": np.s_[:, :-1],
    "a column": np.s_[:, -1],
    "a column as a matrix": np.s_[:, 3:4],
    "every other row": np.s_[::2],
    "every third column": np.s_[:, ::3],
}


def results(x):
    sums = (
        x.sum(),
        x.mean(0),
        x.sum(-1),
        x.swapaxes(0, -1) @ x,
        x @ (x[0] + 0 if x.ndim > 1 else x),
    )
    return [np.asarray(each).tobytes() for each in (x, *sums)]


@pytest.mark.parametrize("library", [np.array, torch.tensor], ids=["numpy", "torch"])
@pytest.mark.parametrize("index", SLICES.values(), ids=SLICES)
def test_a_slice_rounds_as_before(library, index):
    part = library(TABLE)[index]
    assert stored_bytes(part) < part.nbytes + 1000
    again = trip(part)
    assert results(again) == results(trip(again)) == results(part)


def test_wide_gaps_come_back_narrow():
    column = trip(torch.tensor(TABLE)[:, 0])
    assert not column.is_contiguous()
    assert column.untyped_storage().nbytes() <= 2 * column.nbytes


def test_a_broadcast_slice_stays_broadcast():
    part = torch.tensor(TABLE)[:, 0].expand(5, -1)
    again = trip(part)
    assert again.stride() == (0, 2) and torch.equal(again, part)


@pytest.mark.parametrize("library", [np.array, torch.tensor], ids=["numpy", "torch"])
def test_select_into_and_arrays(library, tmp_path):
    part, live = library(TABLE)[:, 5], library(np.zeros_like(TABLE))
    snapshot.save({"other": np.ones(99), "part": part}, tmp_path / "s")
    assert results(snapshot.load(tmp_path / "s", select="['part']")) == results(part)
    snapshot.load(tmp_path / "s", into={"other": np.ones(99), "part": live[:, 5]})
    assert np.array_equal(live[:, 5], part)
    assert np.array_equal(snapshot.arrays(tmp_path / "s")["['part']"], part)
