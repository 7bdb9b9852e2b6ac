"""A save writes what changed, and the store stays near the size of what is live."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest

from snapshot.storage import CHUNK_BYTES, Repository, Tracked
from tests.storage.places import KIB, MIB, Stream, commit, load, noise, save


def new_bytes(stored):
    return stored.summary.written_bytes


def test_reordered_cloned_and_resumed_members_are_not_written_again(place):
    members = [[noise(size, [n, size]) for size in (20 * KIB, 100, 3 * KIB)] for n in range(200)]
    first = commit(place.store().begin(), members)
    shuffled = [members[n] for n in np.random.default_rng(0).permutation(200)] + members[:5]
    second = commit(place.store(keep_last=1).begin(), shuffled)
    assert new_bytes(first) == first.total_bytes and new_bytes(second) == 0
    assert [load(second, n) for n in (0, 204)] == [shuffled[0], shuffled[204]]


def test_equal_chunks_of_one_write_are_stored_once(local):
    assert new_bytes(save(local.store(), noise(MIB), noise(MIB), noise(MIB)[:CHUNK_BYTES])) == MIB


def test_tiny_blobs_share_chunks_that_outlast_an_insertion(local):
    store, blobs = local.store(), [noise(200, n) for n in range(3000)]
    first = save(store, *blobs)
    second = save(store, *blobs[:10], b"new", *blobs[10:])
    assert first.summary.parts[0][1] < 300
    assert new_bytes(second) < first.total_bytes / 20
    assert load(second) == [*blobs[:10], b"new", *blobs[10:]]


def test_a_streamed_blob_makes_the_same_chunks_as_a_buffer(local):
    store, blobs = local.store(), [b"a", b"b", noise(17 * MIB + 5), b"c", noise(5 * KIB, 1)]
    save(store, *blobs)
    stored = save(store, *map(Stream, blobs))
    assert new_bytes(stored) == 0 and load(stored) == blobs


def test_a_ring_buffer_writes_what_changed_and_stays_small(local):
    store, random = local.store(keep_last=2), np.random.default_rng(0)
    ring = np.frombuffer(bytearray(noise(48 * MIB)), np.uint8)
    rows = ring[: len(ring) // 100 * 100].reshape(100, -1)
    save(store, ring)
    written, on_disk = [], []
    for turn in range(250):
        rows[turn % 100] = np.frombuffer(random.bytes(rows.shape[1]), np.uint8)
        written.append(save(store, ring).written_bytes / ring.nbytes)
        on_disk.append(local.size() / ring.nbytes)
    assert max(written) < 0.03 and max(on_disk) < 2
    assert load(store.open()) == [ring.tobytes()]


def test_live_chunks_are_copied_out_of_mostly_dead_packs(local):
    """Each save leaves one small blob behind for good, which alone would pin its whole pack."""
    store, kept = local.store(keep_last=1), []
    for turn in range(30):
        kept.append(noise(4 * KIB, [1, turn]))
        stored = save(store, *kept, noise(MIB, [2, turn]))
    assert local.size() < 4 * stored.total_bytes
    assert load(stored)[:-1] == kept


def test_a_staged_save_ignores_later_changes(place):
    store, array = place.store(), np.frombuffer(bytearray(noise(10 * MIB)), np.uint8)
    save(store, array)
    array[:MIB] += 1
    expected = array.tobytes()
    with store.begin() as draft:
        before = place.size()
        staged = draft.write_handle.stage([[array]])
        array[:] = 0
        assert place.size() == before
        stored = draft.commit(staged.write(), {})
    assert new_bytes(stored) == MIB and load(stored) == [expected]


def test_a_staged_save_of_ragged_blobs_comes_back(local):
    blobs = [noise(700_001 + n, n) if n % 3 else bytes([n]) * 300_000 for n in range(90)]
    with local.store().begin() as draft:
        stored = draft.commit(draft.write_handle.stage([blobs]).write(), {})
    assert load(stored) == blobs and stored.written_bytes == local.size()


def test_a_buffer_that_changes_under_the_writer_still_verifies(local):
    array, done = np.frombuffer(bytearray(noise(8 * MIB)), np.uint8), threading.Event()

    def scribble():
        while not done.is_set():
            np.add(array, 1, out=array)

    thread = threading.Thread(target=scribble)
    thread.start()
    try:
        saved = [save(local.store(), array) for _ in range(4)]
    finally:
        done.set()
        thread.join()
    assert [len(load(stored)[0]) for stored in saved] == [8 * MIB] * 4


def test_a_tracked_blob_is_read_only_where_its_stamps_moved(local):
    data, stamps = bytearray(noise(3 * CHUNK_BYTES)), np.zeros(3, np.uint64)
    store, blob = local.store(), Tracked(data, local.url.encode(), stamps)
    save(store, blob)
    data[0] ^= 1  # unannounced, which shows that the chunk is not read
    data[-1] ^= 1
    stamps[-1] += 1
    assert load(save(store, blob)) == [noise(3 * CHUNK_BYTES)[:-1] + data[-1:]]
    assert load(save(Repository(local.root / "other"), blob)) == [data]


def test_a_tracked_blob_is_read_while_it_is_held(local):
    data = bytearray(CHUNK_BYTES)

    @contextmanager
    def hold():
        data[:] = noise(CHUNK_BYTES)
        yield
        data[:] = bytes(CHUNK_BYTES)

    blob = Tracked(data, local.url.encode(), np.zeros(1, np.uint64), hold)
    assert load(save(local.store(), b"a", blob, b"b")) == [b"a", noise(CHUNK_BYTES), b"b"]


def test_stamps_of_the_wrong_length_are_refused(local):
    with pytest.raises(ValueError, match="stamp for each chunk"):
        save(local.store(), Tracked(bytes(MIB), b"key", np.zeros(3, np.uint64)))


@pytest.mark.parametrize("compress", [True, False])
def test_only_what_shrinks_well_is_compressed(local, compress):
    random = np.random.default_rng(0)
    weights = random.standard_normal(MIB, np.float32)
    frames = random.integers(0, 4, 4 * MIB // 64, np.uint8).repeat(64)
    store = Repository(local.url, compress=compress)
    assert new_bytes(save(store, weights)) == weights.nbytes
    stored = save(store, frames)
    assert (
        new_bytes(stored) < frames.nbytes / 10 if compress else new_bytes(stored) == frames.nbytes
    )
    assert load(stored) == [frames.tobytes()]
