"""A save comes in time for a signal or a draining node, however those arrive."""

import subprocess
import sys
import time

import pytest
import ray
from ray.cluster_utils import Cluster
from ray.core.generated.autoscaler_pb2 import DrainNodeReason
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import snapshot
from tests.processes import environment, run_script
from tests.runs.subjects import Counted


@pytest.mark.slow
def test_sigterm_saves_when_ray_starts_and_ends_inside_the_loop(tmp_path):
    program = """
        import os, signal, sys, snapshot

        store = snapshot.Store("run")
        done = store.load_or(list)
        for step in store.steps(done, 9):
            if step in (0, 1):
                import ray
                ray.init(address="local", num_cpus=1, object_store_memory=100 << 20)
            if step == 1:
                ray.shutdown()
            if step in (0, 2):
                os.kill(os.getpid(), signal.SIGTERM)
            done.append(step)
    """
    for expected in ([0], [0, 1, 2]):
        run_script(tmp_path, program, status=143)
        assert snapshot.load(tmp_path / "run", restore_rng=False) == expected


ENVIRONMENTS = """
import gymnasium, os, signal, snapshot
from functools import partial

if __name__ == "__main__":
    from stable_baselines3.common.vec_env import SubprocVecEnv
    from torch.utils.data import DataLoader

    signal.signal(signal.SIGINT, signal.default_int_handler)
    make = partial(gymnasium.make, "CartPole-v1")
    saved = gymnasium.vector.AsyncVectorEnv([make])
    unsaved = SubprocVecEnv([make], start_method="fork")
    saved.reset(seed=0), unsaved.reset()
    batches = iter(DataLoader(range(99), num_workers=1))
    for step in snapshot.Store("run").steps([saved, batches], 1000):
        if step == 3:
            os.killpg(0, signal.SIGINT)  # As a terminal does.
        saved.step([0]), unsaved.step([0]), next(batches)
"""


@pytest.mark.slow
def test_ctrl_c_saves_although_it_reaches_the_environments_processes(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", ENVIRONMENTS],
        cwd=tmp_path,
        env=environment(),
        start_new_session=True,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 130, done.stderr
    assert [info.step for info in snapshot.Store(tmp_path / "run").list()] == [4]


def test_a_node_of_the_run_that_drains_gets_one_save_at_the_end_of_the_step(no_cluster, tmp_path):
    size = {"num_cpus": 1, "object_store_memory": 100 << 20}
    cluster = Cluster(initialize_head=True, head_node_args={**size, "include_dashboard": False})
    try:
        used, unused = cluster.add_node(**size), cluster.add_node(**size)
        ray.init(address=cluster.address)
        where = NodeAffinitySchedulingStrategy(used.node_id, soft=False)
        member, store = (
            Counted.options(scheduling_strategy=where).remote(0),
            snapshot.Store(tmp_path),
        )
        for step in store.steps([member], 8):
            ray.get(member.train.remote())
            if node := {1: unused, 4: used}.get(step):
                reason = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION
                ray._raylet.GcsClient(address=cluster.address).drain_node(
                    node.node_id, reason, "", 0
                )
                while (
                    node is used
                    and node.node_id not in ray._private.state.state.get_draining_nodes()
                ):
                    time.sleep(0.05)
            time.sleep(0.15)
        assert [info.step for info in store.list()] == [5, 8]
    finally:
        ray.shutdown()
        cluster.shutdown()


def test_a_store_in_rays_copy_of_a_working_dir_is_warned_of(no_cluster, tmp_path):
    """A job's entry point runs in the same copy as its tasks do."""
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "main.py").touch()
    ray.init(
        address="local",
        num_cpus=1,
        object_store_memory=100 << 20,
        runtime_env={"working_dir": str(tmp_path / "code")},
    )

    @ray.remote
    def entry_point(path):
        import warnings

        with warnings.catch_warnings(record=True) as caught:
            next(snapshot.Store(path).steps({}, 5))
        return [(each.category, str(each.message)) for each in caught]

    ((category, message),) = ray.get(entry_point.remote("runs/league"))
    assert category is snapshot.SnapshotWarning and "working_dir, which Ray deletes" in message
    assert ray.get(entry_point.remote(str(tmp_path / "lasting"))) == []
