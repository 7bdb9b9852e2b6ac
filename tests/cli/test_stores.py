"""Every command on a store, both in a folder and on S3."""

import dataclasses

import numpy as np
import pytest

import snapshot
from snapshot.storage import open_snapshot
from snapshot.storage.format import file_names
from tests.cli.conftest import fill, weights


def steps(infos):
    return [info["step"] for info in infos]


def test_a_snapshot_is_exported_to_a_file_on_any_back_end(run, place):
    fill(place.url)
    file = f"{place.url}/best.snapshot"
    written = run("export", f"{place.url}@10", file, "--json").json["bytes"]
    assert written == place.files()["best.snapshot"]
    assert run("inspect", file).line("number").endswith("int 1")
    assert "--force" in run("export", place.url, file, status=2).err
    assert "itself" in run("export", file, file, "--force", status=2).err
    run("export", place.url, file, "--force")
    assert run("verify", file, "--json").json["ok"] is True
    run("diff", place.url, file)


def test_every_command(run, place, tmp_path):
    url = place.url
    store = fill(url)
    for listed, info in zip(run("list", url, "--json").json, store.list(), strict=True):
        plain = {"created": info.created.isoformat(), "actors": [], "losses": [], "warnings": []}
        assert listed == dataclasses.asdict(info) | plain
    assert run("list", url).line("reward=5").startswith("2 10 ")
    assert steps(run("list", url, "--last", 2, "--json").json) == [10, 20]
    assert run("inspect", url).line("number").endswith("int 2")
    assert run("inspect", f"{url}@10").line("number").endswith("int 1")
    assert run("verify", f"{url}@0", "--json").json["ok"] is True
    assert steps(run("verify", url, "--all", "--json").json) == [0, 10, 20]
    assert run("diff", f"{url}@0", url, status=1).line("number") == "~ number 0 -> 2"
    run("export", f"{url}@10", tmp_path / "one.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "one.npz")["weights"], weights(1))
    run("export", f"{url}@10", tmp_path / "one.snapshot")

    planned = run("prune", url, "--keep-last", 1, "--dry-run", "--json").json
    assert (steps(planned["removed"]), planned["kept"], len(store.list())) == ([0, 10], 1, 3)
    assert run("prune", url, "--keep-last", 1, "--json").json == planned | {"dry_run": False}
    assert [info.step for info in store.list()] == [20]
    assert "step 10" in run("inspect", f"{url}@10", status=2).err
    np.testing.assert_array_equal(snapshot.load(tmp_path / "one.snapshot").weights, weights(1))
    assert steps(run("list", tmp_path / "one.snapshot", "--json").json) == [10]


@pytest.mark.parametrize("command", ["inspect", "list", "verify", "prune"])
def test_nothing_there(run, place, command):
    assert run(command, place.url, status=2).err.count("\n") == 1
    assert not place.names()


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ([], [0, 10, 20, 30]),
        (["--keep-every", 20], [0, 20, 30]),
        (["--keep-best", "reward:1"], [10, 30]),
        (["--keep-best", "reward:1:min", "--keep-last", 2], [0, 20, 30]),
        (["--max-bytes", "1kB"], [30]),
        (["--max-bytes", "1.5GiB"], [0, 10, 20, 30]),
    ],
)
def test_limits(run, tmp_path, limits, kept):
    store = fill(tmp_path / "store", rewards=(1, 5, 2, 3))
    assert f"and kept {len(kept)}." in run("prune", tmp_path / "store", *limits).out
    assert [info.step for info in store.list()] == kept


def test_a_misspelt_key_removes_nothing(run, tmp_path):
    store = fill(tmp_path / "store")
    assert "'rewrad'" in run("prune", tmp_path / "store", "--keep-best", "rewrad:1", status=2).err
    assert len(store.list()) == 3


def flip(folder, array):
    (path,) = (p for p in folder.rglob("*") if p.is_file() and array.tobytes() in p.read_bytes())
    data = bytearray(path.read_bytes())
    data[data.index(array.tobytes())] ^= 1
    path.write_bytes(data)


def test_a_damaged_chunk(run, tmp_path):
    store = snapshot.Store(tmp_path / "store", compress=False)
    for step in range(3):
        store.save([weights(step)])
    flip(tmp_path / "store", weights(2))
    said = run("verify", tmp_path / "store", status=1).out
    assert said.startswith("damaged") and said.endswith("The newest whole snapshot is step 1.\n")
    verdicts = run("verify", tmp_path / "store", "--all", "--json", status=1).json
    assert [verdict["ok"] for verdict in verdicts] == [True, True, False]
    run("verify", tmp_path / "store@1")
    assert (
        "whole snapshot is step 1 "
        in run("diff", tmp_path / "store@0", tmp_path / "store", status=1).err
    )
    arrays = snapshot.arrays(tmp_path / "store")
    for _ in range(2):
        with pytest.raises(snapshot.CorruptError, match=r"\.pack .*\n.* whole snapshot is step 1 "):
            arrays["[0]"]
    for target in ("out.npz", "out.safetensors", "out.snapshot"):
        assert ".pack " in run("export", tmp_path / "store", tmp_path / target, status=1).err
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


@pytest.mark.parametrize("suffix", [".pack", ".manifest"])
def test_every_reader_names_the_newest_whole_snapshot_once(run, local, tmp_path, suffix):
    store, other = local.url, f"{local.url}2"
    fill(store)
    fill(other, rewards=[1])
    name = max(local.names(suffix))
    if suffix == ".pack":
        local.delete(name)
    else:  # In the contents, which opening does not check.
        local.flip(name, open_snapshot(store).header.contents.offset)
    calls = [("inspect", store), ("diff", store, other), ("diff", other, store)]
    calls += [("diff", f"{store}@0", store), ("export", store, tmp_path / "out")]
    calls += [("list", f"{store}@20")] * (suffix == ".manifest")
    said = [run(*call, status=1).err for call in calls]
    for use in (list, lambda arrays: "fixed" in arrays, lambda arrays: arrays["fixed"]):
        with pytest.raises(snapshot.CorruptError) as caught:
            use(snapshot.arrays(store))
        said.append(str(caught.value))
    for text in said:
        assert name in text and "is step 10 " in text and text.count("newest whole") == 1


def test_a_damaged_manifest(run, tmp_path):
    fill(tmp_path / "store")
    newest = max(
        path for path in (tmp_path / "store" / file_names.MANIFESTS).rglob("*") if path.is_file()
    )
    newest.write_bytes(newest.read_bytes()[:-5])
    result = run("list", tmp_path / "store", "--json", status=1)
    assert steps(result.json) == [0, 10] and "snapshot 3" in result.err
    assert "step 10" in run("verify", tmp_path / "store", "--json", status=1).json["error"]
    assert run("inspect", tmp_path / "store", status=1).err.count("\n") == 1


def test_a_name_with_an_at_sign(run, tmp_path):
    fill(tmp_path / "lr@3")
    assert run("inspect", tmp_path / "lr@3", "--json").json["step"] == 20
    assert run("inspect", tmp_path / "lr@3@10", "--json").json["step"] == 10
