"""A path means the same to every call, as users really type it."""

import os
from pathlib import Path

import numpy as np
import pytest

import snapshot


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spell", [str, Path, os.fsencode])
def test_a_tilde_is_the_home_folder(home, spell):
    snapshot.save({"w": np.arange(3)}, spell("~/file"))
    snapshot.Store(spell("~/store")).save({"w": np.arange(4)})
    assert (sorted(os.listdir(home)), os.listdir()) == (["file", "store"], [])
    assert [len(snapshot.load(spell(p))["w"]) for p in ("~/file", "~/store")] == [3, 4]
    assert [len(snapshot.arrays(spell(p))["['w']"]) for p in ("~/file", "~/store")] == [3, 4]


def test_a_url_that_went_through_pathlib_is_still_a_url(home):
    assert snapshot.Store(Path("s3://bucket") / "run").path == "s3://bucket/run"
    with pytest.raises(ValueError, match="hdfs://host/run: only local paths and s3://"):
        snapshot.Store(Path("hdfs://host") / "run")
    assert snapshot.Store(Path("gs://bucket") / "run").path == "gs://bucket/run"
    assert os.listdir() == []


@pytest.mark.parametrize("spell", [str, Path, lambda url: url.replace("//", "//localhost")])
def test_a_file_url_is_a_local_path(home, spell):
    file, folder = home / "a b%20é#1", home / "store"
    snapshot.save("alone", spell(file.as_uri()))
    store = snapshot.Store(spell(folder.as_uri()))
    store.save("stored")
    assert (store.path, os.listdir()) == (str(folder), [])
    assert [snapshot.load(path) for path in (file, folder)] == ["alone", "stored"]
    assert snapshot.load(spell(file.as_uri())) == "alone"


@pytest.mark.filterwarnings("error::snapshot.SnapshotWarning")
@pytest.mark.parametrize("typed", ["~/run", Path("s3://bucket") / "run"])
def test_a_store_that_lies_in_a_folder_of_that_name_is_still_used(home, typed):
    literal = os.path.join(os.getcwd(), typed)
    snapshot.Store(literal).save("earlier", 7)
    with pytest.warns(snapshot.SnapshotAdvice, match="exists and is used in its place"):
        store = snapshot.Store(typed)
    assert (store.path, store.load_or(list), os.listdir(home)) == (literal, "earlier", [])
