"""A league far larger than its map, and one far larger than the object store."""

import signal

import numpy as np
import pytest
import ray

import snapshot
from tests.processes import run_script

LEAGUE = """
    import hashlib, os, signal, sys
    import ray, snapshot, torch

    class Player(torch.nn.Linear):
        def __init__(self):
            super().__init__(4, 4)
            self.optimizer = torch.optim.Adam(self.parameters())

    def fill(policies):
        torch.manual_seed(0)
        for number in range(1000):
            policies[f"p{number}"] = Player()
        return policies

    def match(policies, number):
        obs = torch.randn(8, 4)
        goal = policies[f"p{torch.randint(1000, ())}"](obs).detach()
        player = policies[f"p{number * 10}"]
        player.optimizer.zero_grad()
        (player(obs) - goal).square().sum().backward()
        player.optimizer.step()

    def digest(policies):
        weights = torch.cat([p.flatten() for each in policies.values() for p in each.parameters()])
        return hashlib.sha256(weights.detach().numpy()).hexdigest()

    ray.init(address="local", num_cpus=0, include_dashboard=False, object_store_memory=100 << 20)
    store = snapshot.Store("store", keep_last=1)
    policies = store.load_or(lambda: fill(snapshot.PolicyMap(10, swappable=True)))
    for step in store.steps(policies, 4, every=2):
        print("step", step, flush=True)
        for number in range(100):
            match(policies, number)
            if sys.argv[1] == "die" and (step, number) == (2, 50):
                os.kill(os.getpid(), signal.SIGKILL)

    plain = fill({})
    for number in [*range(100)] * 4:
        match(plain, number)
    print(digest(policies), digest(plain))
"""


@pytest.mark.large
def test_a_thousand_policies_end_as_in_a_dict_across_a_kill_and_resume(no_cluster, tmp_path):
    run_script(tmp_path, LEAGUE, "die", status=-signal.SIGKILL)
    *steps, digests = run_script(tmp_path, LEAGUE, "finish").splitlines()
    assert steps == ["step 2", "step 3"]
    in_map, in_dict = digests.split()
    assert in_map == in_dict


def test_stashes_spill_with_the_object_store(no_cluster, tmp_path):
    ray.init(address="local", num_cpus=0, include_dashboard=False, object_store_memory=80 << 20)
    policies = snapshot.PolicyMap(1)
    for number in range(40):
        policies[number] = np.full(4 << 20, number, np.uint8)
    snapshot.save(policies, tmp_path / "league")
    restored = snapshot.load(tmp_path / "league")
    assert all((restored[number] == number).all() for number in range(40))
