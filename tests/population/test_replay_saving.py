"""The buffer in snapshots."""

import copy
import multiprocessing
from contextlib import closing

import numpy as np
import pytest
import ray

import snapshot
from snapshot import SharedReplayBuffer
from snapshot.storage import CHUNK_BYTES
from tests.population.rows import FIELDS, batch, numbers_in, row, write_forever
from tests.population.test_replay_sharing import Holder
from tests.population.waiting import eventually
from tests.processes import run_script


def go_on(buffer):
    """Use every part of the state, and return all that shows."""
    seen = []
    for number in range(1000, 1020):
        seen.append(buffer.add(**row(number)))
        sampled = buffer.sample(16)
        seen += numbers_in(sampled)
        if "indexes" in sampled:
            seen += sampled["weights"].tolist()
            buffer.update_priorities(sampled["indexes"], sampled["act"] % 5)
    return seen + numbers_in(buffer.get_all_transitions())


@pytest.mark.slow
def test_a_new_process_goes_on_with_the_same_rows_cursor_priorities_and_generator(tmp_path):
    buffers = []
    for alpha in (None, 0.6):
        for rows in (0, 150, 700):
            buffers.append(buffer := SharedReplayBuffer(500, FIELDS, alpha=alpha))
            if rows:
                priorities = None if alpha is None else np.arange(rows) % 11
                buffer.add(**batch(range(rows)), priorities=priorities)
                buffer.sample(5)
    snapshot.save(buffers, tmp_path / "buffers")
    source = """
        import snapshot
        from tests.population.test_replay_saving import go_on
        print([go_on(buffer) for buffer in snapshot.load("buffers")])
    """
    assert run_script(tmp_path, source).strip() == str([go_on(buffer) for buffer in buffers])


@pytest.mark.parametrize("driver_holds_it", [True, False])
def test_it_is_saved_once_and_comes_back_shared_by_all(cluster, tmp_path, driver_holds_it):
    buffer = SharedReplayBuffer(2000, {"x": {"shape": 1000, "dtype": np.uint8}})
    buffer.add(x=np.random.default_rng(0).integers(256, size=(1999, 1000)))
    holders = [Holder.remote(buffer) for _ in range(2)]
    info = snapshot.save(holders + [buffer] * driver_holds_it, tmp_path / "all")
    assert 2_000_000 < info.total_bytes < 2_500_000

    first, second, *held_here = snapshot.load(tmp_path / "all")
    ray.get(first.apply.remote(lambda buffer: buffer.add(x=np.ones(1000))))
    assert ray.get(second.apply.remote(SharedReplayBuffer.get_stored_size)) == 2000
    assert [b.get_stored_size() for b in held_here] == [2000] * driver_holds_it
    assert buffer.get_stored_size() == 1999


def test_a_repeated_save_writes_and_reads_only_the_chunks_that_changed(tmp_path):
    rng = np.random.default_rng(0)
    buffer = SharedReplayBuffer(20_000, {"x": {"shape": 250}}, alpha=1.0)
    buffer.add(x=rng.random((20_000, 250)))
    store = snapshot.Store(tmp_path)
    store.save(buffer)
    for _ in range(3):
        before = np.array(buffer._rows.image().stamps)
        buffer.add(x=rng.random((200, 250)))
        assert np.count_nonzero(np.array(buffer._rows.image().stamps) != before) <= 3
        assert store.save(buffer).written_bytes < 4 * CHUNK_BYTES
    expected = buffer.get_all_transitions()["x"]
    np.testing.assert_array_equal(store.load().get_all_transitions()["x"], expected)


def test_the_empty_part_of_a_buffer_is_not_saved(tmp_path):
    buffer = SharedReplayBuffer(20_000, FIELDS)
    buffer.add(**row(1))
    assert snapshot.save(buffer, tmp_path / "buffer").total_bytes < 2 * CHUNK_BYTES


def test_a_writer_outside_the_snapshot_tears_no_saved_row(tmp_path):
    buffer = SharedReplayBuffer(3001, FIELDS, alpha=0.5)
    spawn = multiprocessing.get_context("spawn")
    writer = spawn.Process(target=write_forever, args=(buffer,), daemon=True)
    writer.start()
    store = snapshot.Store(tmp_path, keep_last=1)
    try:
        eventually(lambda: buffer.get_stored_size() == 3001)
        for save in [store.save, lambda obj: store.save_async(obj).result()] * 5:
            save(buffer)
            assert len(numbers_in(store.load().get_all_transitions())) == 3001
    finally:
        writer.kill()
        writer.join()


class Labelled(SharedReplayBuffer):
    def __init__(self, label):
        super().__init__(4, FIELDS)
        self.label = label


def test_a_subclass_keeps_its_class_and_attributes(tmp_path):
    snapshot.save(Labelled("mine"), tmp_path / "buffer")
    restored = snapshot.load(tmp_path / "buffer")
    assert (type(restored), restored.label) == (Labelled, "mine")


def test_a_closed_buffer_is_refused_by_path(tmp_path):
    with SharedReplayBuffer(4, FIELDS) as buffer:
        pass
    with pytest.raises(snapshot.UnserializableError, match=r"\['old'\].*it is closed"):
        snapshot.save({"old": buffer}, tmp_path / "buffer")


def test_a_clone_is_independent_and_a_deep_copy_is_not():
    buffer = SharedReplayBuffer(4, FIELDS)
    buffer.add(**row(1))
    clone, handle = snapshot.clone(buffer), copy.deepcopy(buffer)
    buffer.add(**row(2))
    assert numbers_in(clone.get_all_transitions()) == [1]
    assert numbers_in(handle.get_all_transitions()) == [1, 2]


def test_a_long_long_field_keeps_its_type():
    buffer = SharedReplayBuffer(2, {"n": {"dtype": np.longlong}})
    buffer.add(n=1)
    assert snapshot.clone(buffer).sample(1)["n"].dtype.type is np.longlong


def test_a_save_waits_for_a_locked_buffer_no_longer_than_its_own_timeout(tmp_path):
    buffer = snapshot.SharedReplayBuffer(4, {"x": {}}, timeout=None)
    buffer.add(x=1)
    with (
        closing(buffer._rows.ring.hold()),
        pytest.raises(snapshot.BusyError, match=r"stayed locked for 0\.2 s"),
    ):
        snapshot.Store(tmp_path).save(buffer, timeout=0.2)
    snapshot.Store(tmp_path).save(buffer, timeout=0.2)
    assert snapshot.load(tmp_path).get_all_transitions()["x"].tolist() == [[1]]
