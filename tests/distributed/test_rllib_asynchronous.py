"""APPO and IMPALA race by design. A resume has all that the save had, and trains on."""

import pytest

from tests.processes import run_script

pytestmark = pytest.mark.slow

PROGRAM = """
import os, sys, time, warnings
import numpy as np, ray, snapshot
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from tests.libraries.algorithms import asynchronous

warnings.simplefilter("error", snapshot.SnapshotWarning)
is_resumed = os.path.exists("s")
ray.init(address="local", num_cpus=1 if is_resumed else 4, object_store_memory=100 << 20)

def of_learner(learner):
    weights = sum(float(each.sum()) for each in learner.module["default_policy"].parameters())
    (optimizer,) = learner._named_optimizers.values()
    steps = [float(each["step"]) for each in optimizer.state.values()]
    return weights, steps[:1], learner._submitted_updates

def describe(algorithm):
    (learner,) = algorithm.learner_group.foreach_learner(of_learner)
    manager = algorithm.env_runner_group._worker_manager
    owed = manager.num_outstanding_async_reqs("sample_get_state_and_metrics")
    return learner.get(), owed, algorithm.iteration

def train(algorithm):
    before = describe(algorithm)[0]
    while describe(algorithm)[0][1] <= before[1]:
        algorithm.train()

if is_resumed:
    algorithms = snapshot.load("s", actor_options={"num_cpus": 0}, timeout=100)
else:
    algorithms = [
        asynchronous(APPOConfig()).build_algo(),
        asynchronous(APPOConfig(), runners=1, learners=1).build_algo(),
        asynchronous(IMPALAConfig(), runners=1).build_algo(),
    ]
    for algorithm in algorithms:
        train(algorithm)
        algorithm.train()
    snapshot.save(algorithms, "s", timeout=100)
print("saved:", [describe(algorithm) for algorithm in algorithms])
for number, learner in enumerate(["_learner", "remote_learners[0]"]):
    path = f"[{number}].learner_group.{learner}._module._rl_modules['default_policy']"
    weights = sum(float(each.sum()) for each in snapshot.load("s", select=path).parameters())
    assert weights == describe(algorithms[number])[0][0]
for algorithm in algorithms * 2:
    train(algorithm)
other = asynchronous(APPOConfig(), seed=1).build_algo()
snapshot.copy_state(algorithms[0], other)
assert describe(other) == describe(algorithms[0])
train(other)
"""


def test_they_resume_whole_on_a_smaller_cluster(tmp_path):
    saved, resumed = (
        [line for line in run_script(tmp_path, PROGRAM).splitlines() if line.startswith("saved:")]
        for _ in range(2)
    )
    assert saved == resumed and saved
