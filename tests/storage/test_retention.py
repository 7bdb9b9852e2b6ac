import pytest

from snapshot import SnapshotWarning
from snapshot.storage import Retention
from snapshot.storage.format import file_names
from snapshot.storage.leases import Lease
from tests.storage.places import KIB, MIB, load, noise, save, steps

REWARDS = [3, 9, 1, 7, 2, 0, 4]


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 6]),
        ({"keep_last": 2}, [5, 6]),
        ({"keep_every": 4}, [0, 4, 6]),
        ({"keep_best": ("reward", 2)}, [1, 3, 6]),
        ({"keep_best": ("reward", 2, "min")}, [2, 5, 6]),
        ({"keep_last": 2, "keep_every": 4, "keep_best": ("reward", 1)}, [0, 1, 4, 5, 6]),
        ({"max_bytes": 550 * KIB}, [4, 5, 6]),
        ({"max_bytes": 550 * KIB, "keep_last": 5, "keep_best": ("reward", 1)}, [1, 5, 6]),
        ({"max_bytes": 1}, [6]),
    ],
)
def test_limits_keep_what_they_say(place, limits, kept):
    store = place.store(**limits)
    for step, reward in enumerate(REWARDS):
        save(store, noise(100 * KIB), noise(100 * KIB, step + 1), metadata={"reward": reward})
    assert steps(store) == kept
    assert [load(stored)[1] for stored in store.list()] == [noise(100 * KIB, n + 1) for n in kept]
    assert place.leftovers() == []
    assert place.size() < (len(kept) + 2.1) * 100 * KIB


def test_prune_applies_new_limits_and_a_dry_run_only_tells(place):
    for step in range(4):
        save(place.store(), noise(KIB, step))
    store, before = place.store(keep_last=1), place.files()
    assert [stored.step for stored in store.prune(dry_run=True)] == [0, 1, 2]
    assert place.files() == before
    assert [stored.step for stored in store.prune()] == [0, 1, 2]
    assert steps(store) == [3] and place.leftovers() == []


@pytest.mark.parametrize("metadata", [{}, {"reward": float("nan")}, {"reward": "high"}])
def test_a_snapshot_that_cannot_be_ranked_warns_and_is_not_the_best(local, metadata):
    store = local.store(keep_best=("reward", 1))
    save(store, b"", metadata={"reward": -1})
    with pytest.warns(SnapshotWarning, match="'reward'"):
        save(store, b"", metadata=metadata)
    save(store, b"", metadata={"reward": -2})
    assert steps(store) == [0, 2]


def test_keep_every_keeps_the_later_of_two_equal_labels(local):
    store = local.store(keep_every=5)
    for step in (5, 6, 5, 6):
        save(store, b"", step=step)
    assert store.ids() == [3, 4]


def test_files_of_others_are_left_alone(place):
    foreign = ["notes.txt", "packs/mine.pack", "snapshots/0000000000/README", "drafts/paper.tex"]
    for name in foreign:
        place.write(name, b"mine")
    store = place.store(keep_last=1)
    assert store.is_empty()
    for step in range(3):
        save(store, noise(KIB, step))
    store.prune()
    assert place.leftovers() == sorted(foreign)


def test_the_draft_of_a_killed_machine_lapses(place):
    store = place.store(keep_last=1)
    save(store, b"first")
    draft = file_names.draft(1, "0" * 16)
    place.write(Lease(1, draft, "abc-1").name, b"")
    place.write(file_names.pack(f"{draft}/{'0' * 16}-0.pack"), noise(MIB))
    for _ in range(7):
        save(store, b"more")
    assert store.ids() == [1, 2, 8] and len(place.leftovers()) == 2
    save(store, b"more")
    assert store.ids() == [9] and place.leftovers() == []


@pytest.mark.parametrize("limits", [{}, {"keep_every": 1}])
def test_the_calls_of_a_save_and_a_load_do_not_grow_with_the_store(s3, proxy, limits):
    store, counts = s3.store(**limits), []
    for _ in range(12):
        proxy.seen.clear()
        save(store, b"data")
        store.load_newest_whole(load)
        counts.append(len(proxy.seen))
    assert counts[-1] == counts[2]


@pytest.mark.parametrize(
    ("limits", "error"),
    [
        ({"keep_last": 0}, ValueError),
        ({"keep_last": True}, TypeError),
        ({"keep_every": 1.5}, TypeError),
        ({"max_bytes": "1GB"}, TypeError),
        ({"max_bytes": -1}, ValueError),
        ({"keep_best": "reward"}, TypeError),
        ({"keep_best": (2, "reward")}, TypeError),
        ({"keep_best": ("reward", 0)}, ValueError),
        ({"keep_best": ("reward", 1, "lowest")}, ValueError),
    ],
)
def test_a_bad_limit_is_refused_by_name(limits, error):
    with pytest.raises(error, match=next(iter(limits))):
        Retention(**limits)
