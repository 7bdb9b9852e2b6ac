import numpy as np
import pytest
import safetensors.torch
import torch

import snapshot
from snapshot.inspection import arrays
from tests.cli.conftest import fill
from tests.inspection.subjects import Box

GRID = np.arange(600.0).reshape(20, 30)
NUMBERS = {
    "long": np.arange(arrays.PIECE_BYTES // 8 + 5, dtype="i4"),
    "byte": np.array([1, 2, 3], "u1"),
    "turned": GRID.T[::-2],
    "swapped": GRID.astype(">f4"),
    "empty": np.zeros((0, 2)),
    "single": np.array(True),
}
OTHERS = {
    "words": np.array(["é", "bc"]),
    "days": np.array([1], "M8[D]"),
    "rows": np.ones(2, "i1,f8"),
}
HALF = torch.linspace(0, 1, 5, dtype=torch.bfloat16)


@pytest.fixture
def file(saved):
    return saved(Box(**NUMBERS, **OTHERS, inner={"a/b": HALF}, objects=np.array([None]), n=1))


def test_npz(run, file, tmp_path):
    result = run("export", file, tmp_path / "out.npz", "--json")
    expected = {**NUMBERS, **OTHERS, "inner['a/b']": HALF.float().numpy()}
    with np.load(tmp_path / "out.npz") as written:
        assert list(written) == result.json["arrays"] == list(expected)
        for name, array in expected.items():
            np.testing.assert_array_equal(written[name], array, strict=True)
    assert result.json["skipped"] == ["objects"] and "objects" in result.err


def test_safetensors(run, file, tmp_path):
    result = run("export", file, tmp_path / "out", "--format", "safetensors", "--json")
    written = safetensors.torch.load_file(tmp_path / "out")
    assert written["inner['a/b']"].dtype is torch.bfloat16
    assert torch.equal(written.pop("inner['a/b']"), HALF)
    assert written.keys() == NUMBERS.keys()
    for name, array in NUMBERS.items():
        native = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(written[name].numpy(), native, strict=True)
    assert result.json["skipped"] == [*OTHERS, "objects"]


def test_only_a_path(run, file, tmp_path):
    assert "Wrote 1 array" in run("export", file, tmp_path / "out.npz", "--path", "inner").out
    assert list(np.load(tmp_path / "out.npz")) == ["inner['a/b']"]
    assert "no array" in run("export", file, tmp_path / "none.npz", "--path", "n", status=2).err
    assert not (tmp_path / "none.npz").exists()


def test_nothing_is_replaced_by_mistake(run, saved, tmp_path):
    file, target = saved([np.ones(1)]), tmp_path / "out.npz"
    target.write_text("mine")
    assert "--force" in run("export", file, target, status=2).err
    assert target.read_text() == "mine"
    assert "itself" in run("export", file, file, "--force", "--format", "npz", status=2).err
    run("export", file, target, "--force")
    assert list(np.load(target)) == ["[0]"]


@pytest.mark.parametrize("form", ["snapshot", "npz"])
def test_no_file_of_any_store_is_replaced(run, saved, local, tmp_path, form):
    file = saved([np.ones(1)])
    fill(local.url, rewards=[1])
    before = {name: local.read(name) for name in local.names()}
    (manifest,) = local.names(".manifest")
    (tmp_path / "link").symlink_to(local.root / manifest)
    unborn = manifest.replace("1.manifest", "2.manifest")
    names = {*before, unborn} - {"ray-snapshot-store"}  # That one counts whatever it holds.
    for target in (*(local.root / name for name in names), tmp_path / "link"):
        for source in (local.url, file):
            refused = run("export", source, target, "--force", "--format", form, status=2)
            assert "store's own" in refused.err
        with pytest.raises(ValueError, match="store's own"):
            snapshot.save(1, target)
    assert {name: local.read(name) for name in local.names()} == before
    run("export", local.url, local.root / "best.manifest", "--format", form)


def test_a_failure_names_the_file_that_was_asked_for(run, saved, tmp_path):
    target = tmp_path / f"{'x' * 300}.npz"
    assert target.name in run("export", saved([GRID]), target, status=2).err


@pytest.mark.parametrize("name", ["out.npz", "out.snapshot"])
def test_damage_names_the_newest_whole_snapshot(run, local, tmp_path, name):
    fill(tmp_path / "store")
    local.flip(max(local.names(".pack")))
    failed = run("export", tmp_path / "store", tmp_path / name, status=1)
    assert "newest whole snapshot is step 10" in failed.err and failed.err.count("\n") == 1
