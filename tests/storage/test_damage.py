"""Damage to a store is named, is survived, and does not spread."""

import mmap

import pytest

from snapshot import CorruptError, SnapshotWarning
from snapshot.storage import Stale, Vanished, naming_newest_whole, open_snapshot
from snapshot.storage.format.header import preamble
from tests.storage.places import KIB, MIB, load, noise, save, steps

DAMAGE = {
    "altered": lambda place, name: place.flip(name),
    "cut off": lambda place, name: place.write(name, place.read(name)[:-1]),
    "cut off|empty": lambda place, name: place.write(name, b""),
    "missing": lambda place, name: place.delete(name),
}


@pytest.fixture
def store(place):
    """Steps 0, 1 and 2, which share nothing."""
    store = place.store()
    for step in range(3):
        save(store, noise(100 * KIB, step))
    return store


def load_newest(place):
    stored = open_snapshot(place.url)
    with naming_newest_whole(stored):
        return load(stored)


@pytest.mark.parametrize(
    ("suffix", "fault"),
    [(s, f) for s in (".pack", ".manifest") for f in DAMAGE if (s, f) != (".manifest", "missing")],
)
def test_damage_is_named_with_the_newest_whole_snapshot(place, store, suffix, fault):
    name = place.names(suffix)[-1]
    DAMAGE[fault](place, name)
    with pytest.raises(CorruptError, match=rf"{name} is ({fault}).*\n.*whole snapshot is step 1 "):
        load_newest(place)
    with pytest.warns(SnapshotWarning, match=rf"{name} is .*\nFell back to step 1 "):
        assert store.load_newest_whole(load) == [noise(100 * KIB, 1)]
    assert load(save(store, noise(100 * KIB, 2))) == [noise(100 * KIB, 2)]


def test_a_store_with_nothing_whole_is_not_empty(place, store):
    for name in place.names(".pack"):
        place.flip(name)
    assert not store.is_empty()
    with pytest.raises(CorruptError, match="no whole snapshot"):
        store.load_newest_whole(load)


@pytest.mark.parametrize("lost", [(".manifest",), (".manifest", ".pack"), (".manifest", "-store")])
def test_a_store_that_lost_its_manifests_is_not_empty(place, store, lost):
    for name in place.names(lost):
        place.delete(name)
    assert not store.is_empty()
    for attempt in (store.open, lambda: store.load_newest_whole(load)):
        with pytest.raises(CorruptError, match="every manifest"):
            attempt()
    before = place.files()
    store.prune()
    assert place.files() == before


def test_a_manifest_under_another_number_is_refused(place, store):
    first, _, last = place.names(".manifest")
    place.write(last, place.read(first))
    with pytest.raises(CorruptError, match="holds snapshot 1"):
        store.open()


def test_a_damaged_manifest_hides_no_other(place, store):
    place.flip(place.names(".manifest")[1], 120)
    with pytest.warns(SnapshotWarning, match="snapshot 2 .* left out"):
        assert steps(store) == [0, 2]
    assert load(store.open(0)) == [noise(100 * KIB, 0)]
    with pytest.raises(CorruptError, match="step 1"):
        store.open(1)


def test_a_newer_format_is_neither_passed_over_nor_pruned(place, store):
    name = place.names(".manifest")[-1]
    place.write(name, preamble(3) + b"whatever comes later")
    before, strict = place.files(), place.store(keep_last=1)
    for attempt in (store.open, lambda: store.load_newest_whole(load), store.begin, strict.prune):
        with pytest.raises(CorruptError, match="newer format 3"):
            attempt()
    assert place.files() == before


def test_pruning_keeps_the_last_whole_snapshot_and_what_an_unreadable_one_may_need(place, store):
    _, middle, last = place.names(".pack")
    place.flip(place.names(".manifest")[-1], 120)
    place.flip(middle)
    with pytest.raises(CorruptError, match=r"\.pack is altered"):
        store.open(1).verify()
    strict = place.store(keep_last=1)
    strict.prune()
    assert strict.ids() == [1, 2, 3] and last in place.files()
    save(strict, b"whole again")
    assert strict.ids() == [4] and place.leftovers() == []


def test_a_pack_that_has_failed_is_never_used_again(place):
    store, data = place.store(), noise(2 * MIB - 1)
    first = save(store, data)
    (pack,) = place.names(".pack")
    whole = place.read(pack)
    place.flip(pack)
    with pytest.raises(CorruptError, match=r"\.pack is altered"):
        load(first)
    place.write(pack, whole)  # a fault that comes and goes
    assert save(store, data).written_bytes > len(data)
    assert save(store, data).written_bytes < 2 * KIB


def test_saves_find_damage_that_nobody_has_read(local):
    store, data = local.store(keep_last=1), noise(16 * MIB)
    save(store, data)
    local.flip(local.names(".pack")[1])
    written = [save(store, data).written_bytes for _ in range(16)]
    assert sum(size > MIB for size in written) == 1 and sum(written) < len(data)
    assert load(store.open()) == [data] and local.leftovers() == []


@pytest.mark.parametrize("fault", ["missing", "cut off"])
def test_the_very_next_save_notices_a_pack_of_the_wrong_size(place, fault):
    store, data = place.store(), noise(12 * MIB)
    save(store, data)
    DAMAGE[fault](place, place.names(".pack")[-1])
    assert load(save(store, data)) == [data]


def test_a_save_starts_over_if_what_it_reuses_fails_meanwhile(place):
    store = place.store()
    first = save(store, noise(MIB))
    with store.begin() as draft:
        parts = draft.write_handle.write([[noise(MIB)]])
        place.flip(place.names(".pack")[0])
        with pytest.raises(CorruptError, match=r"\.pack is altered"):
            first.verify()
        with pytest.raises(Stale, match="damaged"):
            draft.commit(parts, {})


def test_verifying_in_turns_reports_progress_and_misses_nothing(local):
    zeros = mmap.mmap(-1, 300 * MIB, flags=mmap.MAP_PRIVATE)
    stored, fractions = save(local.store(), zeros, noise(MIB)), []
    stored.verify(advance=fractions.append)
    assert fractions == [0.5, 0.5]
    largest = max(local.names(".pack"), key=lambda name: len(local.read(name)))
    local.flip(largest, -MIB // 4)
    with pytest.raises(CorruptError, match="altered"):
        stored.verify(advance=fractions.append)


def test_a_snapshot_pruned_under_its_reader_is_not_called_damaged(place, store):
    reader = store.open(0).reader(0)
    place.store(keep_last=1).prune()
    with pytest.raises(Vanished, match="pruned"):
        reader.read([0])
    assert place.leftovers() == []


def test_no_flipped_bit_in_any_file_of_a_store_goes_unnoticed(local):
    store = local.store()
    save(store, noise(30), b"compressible " * 200)
    for name in local.names((".pack", ".manifest")):
        whole = local.read(name)
        for position in range(len(whole)):
            flipped = bytearray(whole)
            flipped[position] ^= 1 << position % 8
            local.write(name, flipped)
            with pytest.raises(CorruptError, match=f"{name} is altered"):
                load(store.open())
        local.write(name, whole)


def test_a_newest_manifest_with_damaged_tables_does_not_push_out_the_last_whole_one(local):
    for size in (10, 20, 30):
        save(local.store(), noise(size))
    local.flip(max(local.names(".manifest")), -20)
    assert [stored.step for stored in local.store(keep_last=1).prune()] == [0]
    local.store().open(1).verify()


def test_a_step_past_the_highest_is_refused_and_not_committed(local):
    store = local.store()
    save(store, b"last", step=2**63 - 1)
    with pytest.raises(ValueError, match="step must be"):
        save(store, b"beyond")
    assert store.ids() == [1]
