"""Policies of one outline skip the codec, and must come out as if they had gone through it."""

import enum
import random
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
import torch

import snapshot
from snapshot import PolicyMap
from snapshot.population.policies.mould import moulds
from snapshot.population.policies.survey import survey
from tests.population.policies import Agent

pytestmark = pytest.mark.usefixtures("cluster")

SCALARS = [
    *(None, True, False, 0, 1, -1, 255, 256, 65536, 1 << 31, -(1 << 70), 1 << 3000),
    *(0.0, -0.0, 0.1, float("nan"), float("inf")),
    *("", "é\n'", "\udc80", "long" * 100, b"", b"q\x00", bytes(300)),
]
COUNT = 8
events = []


class Role(enum.Enum):
    MAIN = 1


class Furnished(Agent):
    """Has one of everything that a mould can hold."""

    def __init__(self, seed):
        super().__init__(seed)
        self.learn()
        pick = random.Random(seed).choice
        self.name, self.history = pick(SCALARS), [pick(SCALARS), [pick(SCALARS)], (1, "a", [seed])]
        self.same_list, self.cycle = self.history[1], {"owner": [self], (1, 2): pick(SCALARS)}
        self.tied = self.net[0].weight
        self.order = OrderedDict(first=seed, second=pick(SCALARS))
        self.order.move_to_end("first")
        self.tally = defaultdict(list, wins=[seed])
        self.constants = Role.MAIN, torch.relu, torch.half, np.float32(2), 1j, {3}, frozenset("a")
        self.kernel = torch.randn(2, 3, 1, 1).to(memory_format=torch.channels_last)
        self.kernel.note = pick(SCALARS)
        self.odd = [torch.randn(3).bfloat16(), torch.empty(0, 2), torch.tensor(seed % 2 == 0)]
        self.large = torch.randn(10_000)

    def describe(self):
        shared = self.same_list is self.history[1], self.cycle["owner"][0] is self
        shared += self.tied is self.net[0].weight, self.tied in self.optimizer.state
        assert all(shared)
        plain = self.name, self.history, self.cycle[1, 2], self.order, self.tally, self.constants
        tensors = self.kernel.tolist(), self.kernel.stride(), self.kernel.note, self.odd
        tensors += (self.large.numpy().tobytes(),)
        return repr((self.observe(), plain, tensors, [p.grad for p in self.parameters()]))


class Hooked(Agent):
    def __setstate__(self, state):
        super().__setstate__(state)
        events.append(self.steps)


class Mortal(Agent):
    def __del__(self):
        events.append(self.steps)


def filled(make, swappable=False):
    policies = PolicyMap(1, swappable=swappable)
    policies.update((seed, make(seed)) for seed in range(COUNT))
    return policies


@pytest.mark.parametrize("swappable", [False, True])
def test_moulded_policies_are_fetched_saved_and_selected_whole(swappable, tmp_path):
    policies, expected = filled(Furnished, swappable), list(map(Furnished, range(COUNT)))
    assert survey(policies[0]).outline in moulds
    for turn, scalar in enumerate(SCALARS):
        for policy in (policies[turn % COUNT], expected[turn % COUNT]):
            policy.name = policy.history[0] = scalar
            torch.manual_seed(turn)
            policy.learn()
        if turn % COUNT == COUNT - 1:
            snapshot.save(policies, tmp_path / "map")
            described = [policy.describe() for policy in expected]
            for each in (policies, snapshot.load(tmp_path / "map")):
                assert [each[key].describe() for key in each] == described
            assert snapshot.load(tmp_path / "map", select="[3]").describe() == described[3]


def test_policies_from_one_mould_share_nothing_that_can_change():
    policies = filled(Furnished)
    first = policies[0]
    first.constants[5].add(4)
    first.tally["draws"].append(1)
    first.net[0]._forward_hooks[0] = print
    with policies.pinned(0):
        policies.capacity = 2
        assert policies[1].describe() == Furnished(1).describe()
        assert not policies[1].net[0]._forward_hooks


def test_a_class_with_hooks_of_its_own_has_them_run_and_sees_no_marker():
    policies = filled(Hooked)
    events.clear()
    for key in [*policies] * 2:
        policies[key].steps += 1
    assert events == [0] * COUNT + [1] * COUNT

    mortals = filled(Mortal)
    assert survey(mortals[0]).outline not in moulds


@pytest.mark.parametrize("make", [Agent, Hooked])
def test_a_policy_that_was_fetched_for_inference_can_be_trained(make):
    policies = filled(make)
    with torch.inference_mode():
        assert not policies[0].net(torch.ones(3)).requires_grad
    policies[0].learn()
    assert policies[0].steps == 1
