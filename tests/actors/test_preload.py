"""`preload=True` forks the restored actors, and changes nothing else."""

import json
import os
import time
from pathlib import Path

import pytest

from tests.processes import run_script

PROGRAM = """
import json, os, sys, time
import numpy as np, ray, snapshot
from ray.cluster_utils import Cluster

os.environ.pop("OMP_NUM_THREADS", None)
cluster = Cluster()
for name in "ab":
    cluster.add_node(num_cpus=3, resources={name: 9}, object_store_memory=100 << 20)
ray.init(cluster.address)

def describe():
    parent = open(f"/proc/{os.getppid()}/cmdline").read()
    return {"pid": os.getpid(), "server": os.getppid() if "server.py" in parent else None}

@ray.remote(num_cpus=2)
def task():
    import torch
    return torch.get_num_threads()

@snapshot.actor(num_cpus=0, recover=True, max_restarts=1, max_task_retries=-1)
class Learner:
    def __init__(self, seed, with_torch=False):
        np.random.seed(seed)
        self.weights = np.zeros(3)
        if with_torch:
            import torch
            torch.manual_seed(seed)
            self.weights = torch.zeros(3)

    def step(self):
        is_numpy = isinstance(self.weights, np.ndarray)
        self.weights += np.random.random(3) if is_numpy else sys.modules["torch"].rand(3)
        return self.weights.tolist()

    def describe(self):
        return describe()

    def run_task(self):
        return ray.get(task.remote())

def everyone(method):
    return ray.get([getattr(member, method).remote() for member in members])

def start():
    return [
        Learner.options(resources={"a": 1}).remote(0, True),
        Learner.options(resources={"a": 1}, runtime_env={"env_vars": {"A": "b"}}).remote(1),
        Learner.options(resources={"b": 1}).remote(2),
        Learner.options(resources={"b": 1}).remote(3),
        Learner.options(runtime_env={"py_executable": sys.executable}).remote(4),
    ]

store = snapshot.Store("run")
members = store.load_or(start, preload=True)
everyone("step")
info = store.save(members)
report = {"processes": everyone("describe"), "options": [each.options for each in info.actors]}
if info.step == 0:
    everyone("step")
else:
    os.kill(report["processes"][2]["pid"], 9)
report |= {"weights": everyone("step"), "later": everyone("describe")}
report["task"] = ray.get(members[0].run_task.remote()) if info.step else None
print(json.dumps(report))
ray.shutdown()
cluster.shutdown()
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except FileNotFoundError:
        return False


@pytest.mark.slow
def test_two_nodes_a_restart_and_an_actor_that_rules_it_out(tmp_path):
    logged = "import logging, sys; logging.basicConfig(filename='log', level='INFO')"
    unbroken, resumed = (
        json.loads(run_script(tmp_path, logged + PROGRAM).splitlines()[-1]) for _ in range(2)
    )
    assert resumed["weights"] == unbroken["weights"]
    assert resumed["options"] == unbroken["options"]
    servers = [each["server"] for each in resumed["processes"]]
    assert all(servers[:4]) and len(set(servers[:4])) == 3 and servers[4] is None
    assert "such as [4], without preloading" in (tmp_path / "log").read_text()
    assert resumed["later"][2] != resumed["processes"][2] and resumed["later"][2]["server"]
    assert resumed["later"][3] == resumed["processes"][3]
    assert resumed["task"] == min(2, len(os.sched_getaffinity(0)))
    pids = {pid for each in resumed["processes"] + resumed["later"] for pid in each.values() if pid}
    while any(map(is_running, pids)):
        time.sleep(0.1)


SURROUNDINGS = """
import logging, os, sys
logging.basicConfig(filename="log", level="INFO")
os.environ.pop("OMP_NUM_THREADS", None)
import ray, snapshot
ray.init(address="local", num_cpus=4, include_dashboard=False)

@snapshot.actor(num_cpus=2, runtime_env={"env_vars": {"OPENBLAS_NUM_THREADS": "1"}})
class Solver:
    def report(self):
        import numpy, threadpoolctl
        pools = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
        parent = open(f"/proc/{os.getppid()}/cmdline").read()
        return pools[0]["num_threads"], "server.py" in parent

def report(**options):
    print(ray.get(snapshot.load("saved", preload=True, **options).report.remote()))

solver = Solver.remote()
print(ray.get(solver.report.remote()))
snapshot.save(solver, "saved")
report()
snapshot.load("saved", preload=True, into=solver)
os.makedirs("patched/gymnasium")
open("patched/gymnasium/__init__.py", "w").close()
sys.path.insert(0, "patched")
report()
"""


@pytest.mark.slow
def test_a_librarys_own_thread_count_a_live_actor_and_a_patched_library(tmp_path):
    printed = run_script(tmp_path, SURROUNDINGS).splitlines()[-3:]
    assert printed == ["(1, False)", "(1, True)", "(1, False)"]
    log = (tmp_path / "log").read_text()
    assert "1 actor had been started before the load" in log
    assert "without preloading: the program has its own copy of the installed gymnasium\n" in log
