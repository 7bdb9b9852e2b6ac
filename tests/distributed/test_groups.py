"""What a process group means for each way to load or copy actors."""

import os
import signal
import socket
import time
from contextlib import suppress

import pytest
import ray
import torch

import snapshot
from tests import ranks
from tests.processes import run_script


def one_ddp():
    return [ranks.ddp()]


PLAIN_ACTORS = """
    import sys, warnings
    import ray, snapshot
    warnings.simplefilter("error", snapshot.SnapshotWarning)

    @ray.remote(num_cpus=0)
    class Rank:
        def __init__(self):
            import torch
            from torch.distributed import fsdp, tensor
            from tests import ranks

            torch.distributed.init_process_group("gloo")
            torch.manual_seed(torch.distributed.get_rank())
            mesh = tensor.init_device_mesh("cpu", (3, 1), mesh_dim_names=("copies", "shards"))
            models = ranks.ddp(), fsdp.fully_shard(ranks.Net(), mesh=mesh)
            self.parts = list(map(ranks.Training, models))
            by_column = [tensor.Shard(1)]
            self.table = tensor.distribute_tensor(torch.rand(2, 4), mesh["copies"], by_column)

        def step(self):
            for part in self.parts:
                part.step()
            self.table = self.table / self.table.sum()
            return [part.weights() for part in self.parts], self.table.full_tensor().tolist()

    def start():
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": sys.argv[1], "WORLD_SIZE": "3"}
        environments = ({"env_vars": {**meeting, "RANK": str(rank)}} for rank in range(3))
        return [Rank.options(runtime_env=each).remote() for each in environments]

    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    store = snapshot.Store("run")
    group = store.load_or(start)
    for step in store.steps(group, 5, every=2):
        outcome = ray.get([rank.step.remote() for rank in group])
        if step == 3 and "--unbroken" in sys.argv:
            store.fork("run-at-2")
    print("outcome", outcome)
"""


def occupied(port):
    """The first run's actors outlive their driver for a moment."""
    for _ in range(600):
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
        time.sleep(0.1)
    raise AssertionError(f"port {port} stays in use")


def test_plain_actors_resume_on_a_new_cluster_without_their_old_address(no_cluster, tmp_path):
    def outcome(*args):
        printed = run_script(tmp_path, PLAIN_ACTORS, port, *args)
        return [line for line in printed.splitlines() if line.startswith("outcome")]

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    unbroken = outcome("--unbroken")
    (tmp_path / "run").rename(tmp_path / "finished")
    (tmp_path / "run-at-2").rename(tmp_path / "run")
    with occupied(port):
        assert outcome() == unbroken != []


def test_clone_copy_state_and_select(cluster, tmp_path):
    first = ranks.start(2, tmp_path / "meeting", one_ddp)
    ranks.steps(first, 2)
    second = snapshot.clone(first)
    assert ranks.steps(second) == ranks.steps(first)

    ranks.steps(first)
    snapshot.copy_state(first, second)
    assert ranks.steps(second) == ranks.steps(first)
    with pytest.warns(snapshot.SnapshotWarning, match="without rank 1, so they may train apart"):
        snapshot.copy_state(first[0], second[0])

    assert len(snapshot.check([first[0], second[1]])) == 2
    ranks.steps(second)
    snapshot.save({"a": first, "b": second}, tmp_path / "both")
    unbroken = ranks.steps(first), ranks.steps(second)
    snapshot.load(tmp_path / "both", into={"a": second, "b": first})
    assert (ranks.steps(second), ranks.steps(first)) == unbroken
    with pytest.raises(snapshot.RestoreError, match="Load all the ranks together"):
        snapshot.load(tmp_path / "both", select="['a'][0]")


@pytest.mark.filterwarnings("ignore:environment-variable")
def test_a_missing_rank_is_named(cluster, tmp_path):
    group = ranks.start(2, tmp_path / "meeting")
    with pytest.warns(snapshot.SnapshotWarning, match="process group of 2, without rank 1"):
        snapshot.save(group[0], tmp_path / "one")
    with pytest.warns(snapshot.SnapshotWarning, match="partial-group"):
        snapshot.load(tmp_path / "one")

    def options(actor):
        return {"runtime_env": {"env_vars": {"NEVER_JOINS": "1"}}} if actor.path == "[1]" else {}

    snapshot.save(group, tmp_path / "both")
    with pytest.raises(snapshot.RestoreError, match=r"no progress .* process group\n +\[1\]"):
        snapshot.load(tmp_path / "both", actor_options=options, timeout=30)


def test_a_rollback_starts_every_rank_of_a_broken_group(cluster, tmp_path):
    group = ranks.start(3, tmp_path / "meeting", one_ddp)
    snapshot.save(group, tmp_path / "start")
    unbroken, results = ranks.steps(group, 5), {}
    snapshot.load(tmp_path / "start", into=group)
    pids = ray.get([rank.pid.remote() for rank in group])

    def step(group, number):
        marker = str(tmp_path / "died") if number == 3 else None
        calls = [rank.step.remote(marker if rank is group[2] else None) for rank in group]
        results[number] = [ray.get(call) for call in calls]  # A survivor's error comes first.

    snapshot.Store(tmp_path / "run").run(group, step, 5, every=2)
    assert results[4] == unbroken
    assert set(pids).isdisjoint(ray.get([rank.pid.remote() for rank in group]))


def kill(rank):
    os.kill(ray.get(rank.pid.remote()), signal.SIGKILL)


def test_only_a_group_of_one_recovers(cluster, tmp_path):
    cls = ranks.RecoveringRank.options(max_task_retries=-1)
    alone = ranks.start(1, tmp_path / "alone", one_ddp, cls)
    pair = ranks.start(2, tmp_path / "pair", cls=cls)
    snapshot.save([alone, pair], tmp_path / "saved")
    unbroken = ranks.steps(alone)
    kill(alone[0])
    kill(pair[1])
    assert ranks.steps(alone) == unbroken
    with pytest.raises(snapshot.RestoreError, match=r"cannot join again alone. Use store.run"):
        ray.get(pair[1].step.remote())


def on_the_gpu():
    return [torch.nn.parallel.DistributedDataParallel(ranks.Net().cuda())]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_one_rank_with_nccl(cluster, tmp_path):
    meeting = str(tmp_path / "meeting")
    group = [ranks.Rank.options(num_gpus=1).remote(0, 1, meeting, on_the_gpu, "nccl")]
    ranks.steps(group, 2)
    snapshot.save(group, tmp_path / "saved")
    unbroken = ranks.steps(group, 2)
    ray.kill(group.pop())
    assert ranks.steps(snapshot.load(tmp_path / "saved"), 2) == unbroken
