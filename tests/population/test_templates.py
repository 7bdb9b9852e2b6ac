"""Policies of one structure skip the codec, and must come out as if they had gone through it."""

import copyreg
import dataclasses
import enum
import functools
import random
import weakref
from collections import OrderedDict, defaultdict
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
import torch

import snapshot
from snapshot import PolicyMap
from snapshot.population.policies.fastpath.structure import scan_graph
from snapshot.population.policies.fastpath.template import template_for
from tests.population.policies import Agent, registrar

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
    """Has one of everything that a template can hold."""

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
def test_policies_from_a_template_are_fetched_saved_and_selected_whole(swappable, tmp_path):
    policies, expected = filled(Furnished, swappable), list(map(Furnished, range(COUNT)))
    assert template_for(scan_graph(policies[0]).structure)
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


def test_policies_from_one_template_share_nothing_that_can_change():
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
    assert template_for(scan_graph(mortals[0]).structure) is None


@pytest.mark.parametrize("make", [Agent, Hooked])
def test_a_policy_that_was_fetched_for_inference_can_be_trained(make):
    policies = filled(make)
    with torch.inference_mode():
        assert not policies[0].net(torch.ones(3)).requires_grad
    policies[0].learn()
    assert policies[0].steps == 1


def test_a_tensor_from_inference_is_not_handed_to_another_policy():
    policies = filled(holding(lambda: torch.zeros(3)), swappable=True)
    with torch.inference_mode():
        policies[0].held = torch.ones(3)
    assert not policies[1].held.is_inference()


def holding(make):
    def make_agent(seed):
        agent = Agent(seed)
        agent.held = make()
        return agent

    return make_agent


class Proxy:
    def __init__(self, kind="remote"):
        self.kind = kind


class Vocabulary:
    pass


class Late:
    def after_restore(self):
        events.append("restored")


@dataclasses.dataclass
class Body:
    legs: int


class Creature(Body, enum.Enum):
    """Has no hash."""

    DOG = 4


VOCABULARY = Vocabulary()
copyreg.pickle(Vocabulary, lambda _: "VOCABULARY")
registrar.adapter(
    Proxy,
    get_state=lambda proxy: "reconnected" if proxy.kind == "remote" else NotImplemented,
    rebuild=Proxy,
)


@pytest.mark.parametrize("single", [VOCABULARY, dataclasses.MISSING, Creature.DOG])
def test_what_exists_only_once_is_not_copied(single):
    assert all(policy.held is single for policy in filled(holding(lambda: single)).values())


def test_an_adapter_that_goes_by_values_is_asked_for_every_policy():
    assert {policy.held.kind for policy in filled(holding(Proxy)).values()} == {"reconnected"}


def test_a_declaration_counts_although_it_came_after_the_template():
    policies = filled(holding(Late))
    assert template_for(scan_graph(policies[0]).structure)
    snapshot.serializable(Late)
    events.clear()
    list(filled(holding(Late)).values())
    assert events == ["restored"] * COUNT


@pytest.mark.parametrize("swappable", [False, True])
@pytest.mark.parametrize("length", [4, 10])
def test_tensors_go_on_sharing_memory_that_is_not_torchs(length, swappable):
    def aliases():
        array = np.zeros(10, np.float32)
        return torch.from_numpy(array), torch.from_numpy(array[:length])

    filled(holding(lambda: (torch.zeros(10), torch.zeros(length))))  # The same structure.
    policies = filled(holding(aliases), swappable)
    for key in policies:
        policies[key].held[0].add_(1)
    assert [policies[key].held[1][0].item() for key in policies] == [1] * COUNT


@pytest.mark.parametrize("swappable", [False, True])
def test_a_tensor_stays_in_its_shared_memory(swappable):
    segment = SharedMemory(create=True, size=16)
    segment.unlink()
    policies = filled(holding(lambda: torch.frombuffer(segment.buf, dtype=torch.uint8)), swappable)
    for value in (1, 2):
        segment.buf[0] = value
        assert [policies[key].held[0].item() for key in policies] == [value] * COUNT
    policies.clear()


def test_large_decoded_tensors_are_still_swapped():
    policies = filled(holding(lambda: torch.ones(300_000)), swappable=True)
    policies = snapshot.clone(policies)
    list(policies.values())
    only = weakref.ref(policies[0])
    assert all(policies[key] is only() for key in policies)


def test_a_change_inside_a_wrapped_function_is_seen():
    def counted():
        calls = []
        return functools.wraps(filled)(lambda: calls.append(1) or len(calls))

    policies = filled(holding(counted))
    assert [policies[key].held() for key in (0, 1) * 3] == [1, 1, 2, 2, 3, 3]
