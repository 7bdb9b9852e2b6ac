"""The buffer between processes and nodes, some of which die."""

import multiprocessing
import os
import pickle
import signal
import time

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster

import snapshot
from snapshot import SharedReplayBuffer
from tests.population.rows import (
    FIELDS,
    batch,
    memory_exists,
    memory_name,
    numbers_in,
    row,
    write_forever,
)
from tests.population.waiting import eventually
from tests.processes import run_script

SPAWN = multiprocessing.get_context("spawn")


@snapshot.actor(num_cpus=0)
class Holder:
    def __init__(self, buffer):
        self.buffer = buffer

    def add_each(self, numbers):
        for number in numbers:
            self.buffer.add(**row(number))

    def apply(self, fn):
        return fn(self.buffer)


def test_actors_and_tasks_write_to_the_same_memory_without_tearing_or_losing_rows(cluster):
    @ray.remote
    def add_batches(buffer, numbers):
        for some in np.split(np.array(numbers), 20):
            buffer.add(**batch(some))

    buffer = SharedReplayBuffer(30_000, FIELDS, alpha=0.5)
    buffer.add(**row(0))
    holders = [Holder.remote(buffer) for _ in range(2)]
    calls = [h.add_each.remote(range(1 + i, 20_000, 2)) for i, h in enumerate(holders)]
    calls.append(add_batches.remote(buffer, range(20_000, 30_000)))
    while ray.wait(calls, num_returns=3, timeout=0.002)[1]:
        sampled = buffer.sample(64)
        numbers_in(sampled)
        buffer.update_priorities(sampled["indexes"], 2.0)
    ray.get(calls)
    assert sorted(numbers_in(buffer.get_all_transitions())) == list(range(30_000))


def test_memory_lasts_while_it_is_held_or_in_flight_and_no_longer(cluster):
    buffer = SharedReplayBuffer(4, FIELDS)
    name = memory_name(buffer)
    buffer.add(**row(7))
    first = Holder.remote(buffer)
    buffer.close()

    in_flight = first.apply.remote(lambda buffer: buffer)
    ray.get(first.apply.remote(SharedReplayBuffer.close))
    second = Holder.remote(in_flight)
    del in_flight
    assert numbers_in(ray.get(second.apply.remote(SharedReplayBuffer.get_all_transitions))) == [7]

    ray.get(second.apply.remote(SharedReplayBuffer.close))
    eventually(lambda: not memory_exists(name))


def test_a_pickle_of_a_buffer_that_is_gone_says_so():
    pickled = pickle.dumps(SharedReplayBuffer(4, FIELDS))
    with pytest.raises(snapshot.SnapshotError, match="is gone"):
        pickle.loads(pickled)


def test_sigkill_leaves_no_shared_memory(tmp_path):
    source = """
        import os, signal, snapshot
        buffer = snapshot.SharedReplayBuffer(1000, {"x": {}})
        print(buffer._address.name, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    assert not memory_exists(int(run_script(tmp_path, source, status=-signal.SIGKILL)))


@pytest.mark.slow
def test_a_stopped_writer_is_reported_and_a_killed_one_blocks_nobody():
    buffer = SharedReplayBuffer(101, FIELDS, alpha=0.5, timeout=0.2)

    def is_locked():
        try:
            buffer.get_stored_size()
        except snapshot.BusyError as error:
            return "stayed locked" in str(error)
        return False

    def stopped_inside_add(writer):
        os.kill(writer.pid, signal.SIGCONT)
        time.sleep(0.01)
        os.kill(writer.pid, signal.SIGSTOP)
        os.waitpid(writer.pid, os.WUNTRACED)
        return is_locked()

    for _ in range(3):
        writer = SPAWN.Process(target=write_forever, args=(buffer,), daemon=True)
        writer.start()
        try:
            eventually(lambda writer=writer: stopped_inside_add(writer))
        finally:
            writer.kill()
            writer.join()
        index = buffer.add(**row(9))
        assert numbers_in(buffer.get_all_transitions())[index] == 9
        numbers_in(buffer.sample(500))


def test_the_same_calls_work_from_another_node(no_cluster, tmp_path):
    def use(buffer):
        assert buffer.add(**batch([1, 2, 3]), priorities=[1, 2, 3]) == 0
        buffer.clear()
        buffer.add(**batch([4, 5]))
        buffer.add(**row(6))
        buffer.update_priorities([0], [9.0])
        with pytest.raises(IndexError, match="outside the 3 stored rows"):
            buffer.update_priorities([3], [1.0])
        with pytest.raises(ValueError, match="'obs' is missing"):
            buffer.add(act=1)
        sampled = buffer.sample(20)
        assert sampled["obs"].flags.writeable
        everything = numbers_in(buffer.get_all_transitions())
        return numbers_in(sampled), everything, buffer.get_stored_size(), buffer.get_next_index()

    nodes = Cluster()
    try:
        for resources in ({}, {"far": 1}):
            nodes.add_node(
                num_cpus=1,
                resources=resources,
                object_store_memory=100 << 20,
                include_dashboard=False,
            )
        ray.init(address=nodes.address)
        near, sent = (SharedReplayBuffer(8, FIELDS, alpha=1.0, seed=3) for _ in range(2))
        name = memory_name(sent)
        far = Holder.options(resources={"far": 0.1}).remote(sent)
        del sent
        assert ray.get(far.apply.remote(lambda b: type(b._rows).__name__)) == "RemoteRows"
        assert ray.get(far.apply.remote(use)) == use(near)

        snapshot.save(far, tmp_path / "far")
        restored = snapshot.load(tmp_path / "far")
        again = ray.get(restored.apply.remote(lambda buffer: buffer.sample(20)))
        assert numbers_in(again) == numbers_in(near.sample(20))

        with ray.get(far.apply.remote(lambda buffer: buffer)) as back_home:
            assert numbers_in(back_home.get_all_transitions()) == [4, 5, 6]
        ray.kill(far)
        eventually(lambda: not memory_exists(name))
    finally:
        ray.shutdown()
        nodes.shutdown()
