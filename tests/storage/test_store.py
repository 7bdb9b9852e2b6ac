"""What a store does, on both back ends."""

import pickle
from datetime import UTC, datetime

import numpy as np
import pytest

from snapshot.storage import Repository, Stale, export_file, open_snapshot
from snapshot.storage.leases import LEASE_COMMITS
from tests.storage.places import MIB, Stream, commit, flatten, load, noise, save, steps


def test_parts_come_back_through_pickled_tickets_and_readers(place):
    parts = [[b"abc", noise(13 * MIB), b"", np.zeros(MIB)], [], [Stream(noise(MIB + 1, 1)), b"z"]]
    before = datetime.now(UTC)
    with place.store().begin() as draft:
        write_handle = pickle.loads(pickle.dumps(draft.write_handle))
        assert write_handle.reachable()
        written = pickle.loads(pickle.dumps([write_handle.write([part])[0] for part in parts]))
        draft.commit(written, {"nodes": [1]}, step=7, metadata={"reward": np.float32(1.5)})

    stored = open_snapshot(place.url)
    stored.verify()
    assert (stored.id, stored.step, stored.metadata) == (1, 7, {"reward": 1.5})
    assert stored.contents == {"nodes": [1]}
    assert before <= stored.created <= datetime.now(UTC)
    assert stored.written_bytes == place.size()
    for number, part in enumerate(parts):
        reader = pickle.loads(pickle.dumps(stored.reader(number)))
        assert reader.reachable()
        assert [reader.read_bytes(index) for index in range(len(part))] == flatten(part)
    assert place.leftovers() == []


def test_a_place_that_does_not_exist_is_an_empty_store(place):
    store = place.store(keep_last=1)
    assert store.is_empty()
    assert store.list() == store.prune() == []
    for attempt in (store.open, lambda: store.load_newest_whole(load), lambda: store.open(3)):
        with pytest.raises(FileNotFoundError, match="No snapshot"):
            attempt()
    assert place.files() == {}


def test_steps_default_to_the_newest_plus_one_and_the_later_label_wins(place):
    store = place.store()
    for step, data in [(None, b"a"), (None, b"b"), (9, b"c"), (1, b"d"), (None, b"e")]:
        save(store, data, step=step)
    assert steps(store) == [0, 1, 9, 1, 2]
    assert [load(store.open(step)) for step in (0, 1, 9, None)] == [[b"a"], [b"d"], [b"c"], [b"e"]]
    with pytest.raises(FileNotFoundError, match="step 5"):
        store.open(5)


@pytest.mark.parametrize("seed", range(3))
def test_finding_a_step_agrees_with_a_scan(local, seed):
    random = np.random.default_rng(seed)
    store, step = local.store(), 0
    for _ in range(40):
        step = int(random.integers(20) if random.random() < 0.1 else step + random.integers(3))
        save(store, b"", step=step)
    for name in random.choice(local.names(".manifest"), 15, replace=False):
        local.delete(name)
    latest = {stored.step: stored.id for stored in store.list()}
    for step in range(max(latest) + 2):
        if step in latest:
            assert store.open(step).id == latest[step]
        else:
            with pytest.raises(FileNotFoundError, match=f"No snapshot with step {step} "):
                store.open(step)


def test_a_draft_that_is_left_leaves_nothing(place):
    store = place.store()
    with store.begin() as draft:
        assert draft.write_handle.reachable()
        draft.write_handle.write([[noise(MIB)]])
    assert place.files() == {}
    assert store.is_empty()


@pytest.mark.parametrize("committed", [False, True])
def test_a_ticket_fails_once_its_draft_has_ended(place, committed):
    with place.store().begin() as draft:
        staged = draft.write_handle.stage([[noise(MIB, 1)]])
        if committed:
            draft.commit(draft.write_handle.write([[noise(MIB)]]), {})
    assert not draft.write_handle.reachable()
    for late in (staged.write, lambda: draft.write_handle.write([[noise(MIB, 2)]])):
        with pytest.raises(Stale, match="has ended"):
            late()
    assert place.leftovers() == []


def test_parts_that_are_not_listed_are_dropped(place):
    with place.store().begin() as draft:
        draft.write_handle.write([[noise(MIB, 1)]])
        stored = draft.commit(draft.write_handle.write([[noise(MIB, 2)]]), {})
    assert load(stored) == [noise(MIB, 2)]
    assert place.leftovers() == []


def test_a_part_of_another_draft_is_refused(local):
    store = local.store()
    with store.begin() as one, store.begin() as other, pytest.raises(ValueError, match="another"):
        one.commit(other.write_handle.write([[b"x"]]), {})


def test_another_folder_of_the_same_name_is_not_reachable(local):
    stored = save(local.store(), b"one")
    reader = stored.reader(0)
    with local.store().begin() as draft:
        local.root.rename(local.root.with_name("moved"))
        save(local.store(), b"other")
        assert not draft.write_handle.reachable()
        assert not reader.reachable()
        with pytest.raises(Stale, match="removed"):
            draft.commit([], {})


def test_a_slow_save_survives_saves_and_prunes_that_overtake_it(place):
    store = place.store(keep_last=1)
    frozen = noise(MIB)
    save(store, frozen)
    with store.begin() as slow:
        parts = slow.write_handle.write([[frozen, noise(MIB, 1)]])
        for number in range(3):
            save(store, b"%d" % number)
        stored = slow.commit(parts, {})
    assert (stored.id, stored.step) == (5, 4)
    assert load(store.open()) == [frozen, noise(MIB, 1)]
    assert store.ids() == [5]
    assert place.leftovers() == []


def test_a_save_that_is_overtaken_too_often_starts_over(place):
    store = place.store(keep_last=1)
    save(store, noise(MIB))
    with store.begin() as slow:
        parts = slow.write_handle.write([[noise(MIB), noise(MIB, 1)]])
        for number in range(LEASE_COMMITS):
            save(store, b"%d" % number)
        assert store.ids() == [1 + LEASE_COMMITS]
        with pytest.raises(Stale, match="start over"):
            slow.commit(parts, {})
    assert store.ids() == [1 + LEASE_COMMITS]
    assert place.leftovers() == []


def test_a_store_moved_elsewhere_resumes_and_saves_on(place, tmp_path):
    save(place.store(), noise(MIB))
    for name in place.files():
        (tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "copy" / name).write_bytes(place.read(name))
        place.delete(name)
    copy = Repository(tmp_path / "copy")
    stored = save(copy, *copy.load_newest_whole(load), b"more")
    assert load(stored) == [noise(MIB), b"more"]
    assert stored.written_bytes < 1000


def test_a_snapshot_exports_to_a_file_that_stands_alone(place, tmp_path):
    parts = [[b"a", noise(MIB)], [bytes(MIB), b""]]
    stored = commit(place.store().begin(), parts, step=3, metadata={"k": [1]})
    export_file(stored, tmp_path / "one.snap")
    for name in place.files():
        place.delete(name)
    place.write("one.snap", (tmp_path / "one.snap").read_bytes())
    exported = open_snapshot(f"{place.url}/one.snap")
    assert (exported.step, exported.metadata) == (3, {"k": [1]})
    assert [load(exported, 0), load(exported, 1)] == parts


@pytest.mark.parametrize(
    ("path", "error", "message"),
    [
        ("hdfs://host/x", ValueError, "only local paths and s3://"),
        ("gs://", ValueError, "not of the form gs://"),
        ("abfss://@account.dfs.core.windows.net/x", ValueError, "does not name an Azure container"),
        ("file://runs/x", ValueError, "write file:///"),
        ("s3://", ValueError, "not of the form"),
        ("s3://b/../c", ValueError, "not of the form"),
        ("", ValueError, "the path is empty"),
        (3, TypeError, "expected a path"),
    ],
)
def test_a_path_that_cannot_be_a_store_is_refused(path, error, message):
    with pytest.raises(error, match=message):
        Repository(path)


def test_a_file_cannot_be_a_store(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(NotADirectoryError):
        save(Repository(tmp_path / "file"), b"x")
    assert (tmp_path / "file").read_text() == "mine"
