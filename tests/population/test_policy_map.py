import pickle
import random
import socket
import weakref
from functools import partial

import numpy as np
import pytest
import ray
import torch

import snapshot
from snapshot import PolicyMap
from tests.population.policies import Agent, RLlibAgent, Table, builds, make_agent, unpicklable

pytestmark = pytest.mark.usefixtures("cluster")

SWAPPING = [Agent, unpicklable, Table]


def on_gpu(seed):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return Agent(seed, device="cuda")


def mixed(seed):
    """Some of these have the same shapes and still are not alike."""
    makers = [
        lambda: Agent(seed, hidden=4),
        lambda: Agent(seed, activation="ReLU"),
        lambda: Agent(seed),
        lambda: make_agent(seed, activation="ReLU"),
        lambda: make_agent(seed),
        lambda: make_agent(seed, hidden=4),
        lambda: Table(seed, hidden=1),
        lambda: Table(seed),
    ]
    return makers[seed]()


def filled(make, count, capacity=2, swappable=True):
    policies = PolicyMap(capacity, swappable=swappable)
    for seed in range(count):
        policies[seed] = make(seed)
    return policies


def play(policies, rounds=80):
    """Train some and only look at others, with the global generator."""
    torch.manual_seed(0)
    choices, scan = random.Random(0), []
    for _ in range(rounds):
        key = choices.randrange(len(policies))
        if key % 3 and choices.random() < 0.5:
            policies[key].learn()
        scan.append(policies[key].observe())
    return scan


@pytest.mark.parametrize("swappable", [False, True])
@pytest.mark.parametrize(
    "make", [*SWAPPING, make_agent, RLlibAgent, mixed, pytest.param(on_gpu, marks=pytest.mark.gpu)]
)
def test_policies_train_as_in_a_plain_dict(make, swappable):
    expected = play({seed: make(seed) for seed in range(8)})
    assert play(filled(make, 8, swappable=swappable)) == expected


def test_only_the_most_recently_used_stay_built():
    policies = PolicyMap(2)
    alive = {}
    for key in "abc":
        policies[key] = Table(0)
        alive[key] = weakref.ref(policies[key])
        policies["a"]
    assert [key for key, ref in alive.items() if ref() is not None] == ["a", "c"]
    builds.clear()
    assert (list(policies), len(policies), "b" in policies) == (["a", "b", "c"], 3, True)
    assert repr(policies) == "<PolicyMap of 3 policies, 2 of 2 built>"
    del policies["b"]
    assert policies.get("b") is None
    with pytest.raises(KeyError, match=r"^'b'$"):
        policies["b"]
    policies["d"] = None
    policies.clear()
    assert not policies and not builds


@pytest.mark.parametrize("make", [*SWAPPING, pytest.param(on_gpu, marks=pytest.mark.gpu)])
def test_swapping_reuses_the_evicted_objects_and_builds_none(make):
    policies = filled(make, 6)
    objects = weakref.WeakSet([policies[4], policies[5]])
    builds.clear()
    assert all(policies[key] in objects for key in [*range(6)] * 2)
    assert not builds


def test_a_product_is_built_anew_for_other_arguments():
    policies = filled(make_agent, 3, capacity=1)
    builds.clear()
    list(policies.values())
    assert builds == [0, 1, 2]


@pytest.mark.parametrize("changed", [0, 1])
def test_swapping_keeps_a_change_to_an_argument_after_the_call(changed):
    policies = filled(lambda seed: unpicklable(seed, {"hidden": 8}), 2, capacity=1)
    policies[changed].config["hidden"] = 16
    for key in (0, 1) * 2:
        assert policies[key].config == {"hidden": 16 if key == changed else 8}


def test_swapping_carries_optimizer_state_between_trained_and_untrained():
    policies = filled(unpicklable, 2, capacity=1)
    policies[0].learn()
    builds.clear()
    assert not policies[1].optimizer.state
    assert all(parameter.grad is None for parameter in policies[1].parameters())
    assert len(policies[0].optimizer.state) == 4
    assert not builds


@pytest.mark.parametrize("make", [Agent, unpicklable])
@pytest.mark.parametrize(
    "hold",
    [
        lambda agent: lambda: agent.net[0].weight,
        lambda agent: lambda net=agent.net: net[0].weight,
        lambda agent: lambda weight=agent.net[0].weight: weight,
        lambda agent: partial(agent.state_dict().get, "net.0.weight"),
        lambda agent: agent.net[0].weight.detach().numpy()[1].copy,
        lambda agent: lambda groups=agent.optimizer.param_groups: groups[0]["params"][0],
        lambda agent: lambda method=agent.parameters: next(method()),
    ],
)
def test_a_policy_is_not_reused_while_anything_refers_to_a_part_of_it(make, hold):
    policies = filled(make, 2, capacity=1)
    held = hold(policies[1])
    before = held().tolist()
    assert policies[0].observe() == make(0).observe()
    assert held().tolist() == before


def test_memory_that_a_policy_only_borrows_is_not_overwritten():
    policies = filled(Agent, 2, capacity=1)
    mine = np.ones((8, 3), np.float32)
    policies[1].net[0].weight.data = torch.from_numpy(mine)
    policies[0]
    assert (mine == 1).all()

    tables = filled(Table, 2, capacity=1)
    view = tables[1].weights[2:]
    tables[0]
    assert view.tolist() == Table(1).observe()[2:]


@pytest.mark.parametrize(
    "change",
    [
        lambda agent: agent.net[0].weight.data.add_(1),
        lambda agent: setattr(agent.net[0].bias, "grad", torch.ones(8)),
        lambda agent: agent.net[2].requires_grad_(False),
        lambda agent: agent.eval(),
        lambda agent: agent.double(),
        lambda agent: setattr(agent, "steps", -0.0),
        lambda agent: setattr(agent, "steps", False),
        lambda agent: agent.optimizer.param_groups[0].update(betas=(0.5, 0.6)),
        lambda agent: agent.extra.append(1),
        lambda agent: agent.extra[0].fill(2),
        lambda agent: agent.extra[1].fill(2),
        lambda agent: agent.extra[2].add("new"),
    ],
)
@pytest.mark.parametrize("swappable", [False, True])
def test_no_change_is_taken_for_none(change, swappable):
    def describe(agent):
        tensors = [(p.tolist(), p.dtype, p.requires_grad, p.grad) for p in agent.parameters()]
        betas = agent.optimizer.param_groups[0]["betas"]
        return repr((tensors, agent.steps, agent.training, betas, agent.extra))

    def make(seed):
        agent = Agent(seed)
        agent.extra = [np.zeros(2), np.zeros(100), set()]
        return agent

    policies, expected = filled(make, 2, capacity=1, swappable=swappable), make(0)
    change(policies[0])
    change(expected)
    assert describe(policies[1]) == describe(make(1))
    assert describe(policies[0]) == describe(expected)


def test_a_pinned_policy_stays_the_same_object():
    policies = filled(Agent, 4)
    with policies.pinned(0) as agent:
        with policies.pinned(0):
            list(policies.values())
        list(policies.values())
        agent.learn()
        assert policies[0] is agent
        with policies.pinned(1), pytest.raises(RuntimeError, match=r"pinned: \[0, 1\]"):
            policies[2]
        for forbidden in (policies.clear, lambda: policies.pop(0), lambda: policies.update({0: 1})):
            with pytest.raises(RuntimeError, match="policy 0 is pinned"):
                forbidden()
    assert [policy.steps for policy in policies.values()] == [1, 0, 0, 0]
    assert policies[0] is not agent


def test_a_policy_that_cannot_be_stashed_is_named_and_nothing_is_lost():
    policies = filled(Agent, 2, capacity=1)
    with socket.socket() as policies[1].link:
        for evicting in (lambda: policies[0], lambda: policies.update({2: Agent(2)})):
            with pytest.raises(snapshot.UnserializableError, match=r"\[1\]\.link"):
                evicting()
    del policies[1].link
    assert [p.observe() for p in policies.values()] == [Agent(seed).observe() for seed in (0, 1)]
    with pytest.raises(ValueError, match="capacity must be at least 1"):
        PolicyMap(0)


def test_a_stashed_policy_keeps_sharing_a_replay_buffer(tmp_path):
    buffer = snapshot.SharedReplayBuffer(4, {"x": {}})
    policies = filled(lambda seed: {"buffer": buffer}, 2, capacity=1)
    snapshot.save((buffer, policies), tmp_path / "both")
    for own_buffer, own_policies in [(buffer, policies), snapshot.load(tmp_path / "both")]:
        own_policies[0]["buffer"].add(x=1)
        assert own_buffer.get_stored_size() == 1


def test_a_save_builds_nothing_and_writes_only_what_changed(tmp_path):
    policies = filled(lambda seed: make_agent(seed, hidden=2000), 40)
    store = snapshot.Store(tmp_path)
    builds.clear()
    first = store.save(policies)
    assert not builds
    list(policies.values())
    policies[7].learn()
    assert store.save(policies).written_bytes < first.written_bytes / 5

    builds.clear()
    restored = store.load()
    assert len(builds) == 2
    assert store.save(restored).written_bytes < first.written_bytes / 20
    assert restored[20].observe() == policies[20].observe()


@snapshot.actor(num_cpus=0)
class Keeper:
    def __init__(self, policies):
        self.policies = policies

    def grow(self):
        for key in self.policies:
            self.policies[key] += 1
        return {key: value.tolist() for key, value in self.policies.items()}


def test_a_map_is_pickled_by_value_and_saved_inside_an_actor(tmp_path):
    original = filled(make_agent, 4)
    assert play(pickle.loads(pickle.dumps(original)), 10) == play(original, 10)

    keeper = Keeper.remote(filled(lambda seed: np.array([seed]), 4))
    assert ray.get(keeper.grow.remote()) == {0: [1], 1: [2], 2: [3], 3: [4]}
    snapshot.save(keeper, tmp_path / "keeper")
    ray.kill(keeper)
    restored = snapshot.load(tmp_path / "keeper")
    assert ray.get(restored.grow.remote()) == {0: [2], 1: [3], 2: [4], 3: [5]}
