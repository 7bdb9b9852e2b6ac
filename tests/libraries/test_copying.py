import os
import socket
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest
import ray
import torch

import snapshot
from registry import Registrar
from snapshot import BusyError, RestoreError, SnapshotWarning, UnserializableError
from tests.libraries.boxes import Box, Member, Part
from tests.processes import run_script

pytestmark = pytest.mark.filterwarnings("error::snapshot.SnapshotWarning")
registrar = Registrar("tests.copying")


class Learner:
    def __init__(self, seed, width=4):
        torch.manual_seed(seed)
        self.model = torch.nn.Linear(3, width)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=0.1)

    def train(self, steps=1):
        for _ in range(steps):
            descend(self.model, self.optimizer, torch.randn(5, 3))
        moments = [state["exp_avg"].numpy().copy() for state in self.optimizer.state.values()]
        return self.model.weight.detach().numpy().copy(), moments

    def set_rate(self, rate):
        self.optimizer.param_groups[0]["lr"] = rate

    def pid(self):
        return os.getpid()


def descend(model, optimizer, batch):
    optimizer.zero_grad()
    model(batch).square().sum().backward()
    optimizer.step()


LearnerActor = snapshot.actor(Learner, num_cpus=0)


@pytest.mark.large
def test_an_actor_trains_on_from_the_donor_at_a_new_rate(cluster):
    donor, target = LearnerActor.remote(0), LearnerActor.remote(1)
    start, _, pid = ray.get([donor.train.remote(3), target.train.remote(5), target.pid.remote()])
    snapshot.copy_state(donor, target)
    clone = snapshot.clone(donor)
    assert ray.get(target.pid.remote()) == pid

    clone.set_rate.remote(0.2)
    copied, faster = ray.get([target.train.remote(), clone.train.remote()])
    np.testing.assert_equal(ray.get(donor.train.remote(0)), start)
    np.testing.assert_equal(ray.get(donor.train.remote()), copied)
    np.testing.assert_equal(faster[1], copied[1])
    np.testing.assert_allclose(faster[0] - start[0], 2 * (copied[0] - start[0]), atol=1e-6)

    # To and from an object of this process, whose generators stay its own.
    local = Learner(2)
    generator = torch.get_rng_state()
    snapshot.copy_state(donor, local)
    snapshot.copy_state(local, clone)
    assert torch.equal(torch.get_rng_state(), generator)
    np.testing.assert_equal([local.train(0), ray.get(clone.train.remote(0))], [copied] * 2)


def test_the_actors_that_an_actor_holds_are_paired_or_shared(cluster):
    server, ours, theirs = (Part.remote(value=value) for value in ("server", "ours", "theirs"))
    source, target, third = Member.remote(), Member.remote(stale=1), Member.remote(value="third")
    ours.set.remote(owner=source)
    source.set.remote(server=server, parts=[ours], me=source, rival=target, idol=third)
    target.set.remote(server=server, parts=[theirs], idol=source, table=ray.put(1))
    snapshot.copy_state(source, target)

    names = ["server", "parts", "me", "rival", "idol", "stale"]
    held = ray.get([target.get.remote(name) for name in names])
    assert held == [server, [theirs], target, source, third, None]
    assert ray.get([theirs.get.remote("value"), theirs.get.remote("owner")]) == ["ours", target]
    assert ray.get(ours.get.remote("owner")) == source
    assert ray.get(source.draw.remote()) == ray.get(target.draw.remote())

    source.set.remote(extra=ours, parts=[])
    with pytest.warns(SnapshotWarning, match=r"extra +Part .*now share this one"):
        snapshot.copy_state(source, target)

    target.set.remote(mark=1)
    with pytest.raises(ValueError, match="is also held elsewhere"):
        snapshot.copy_state([ours, server], [theirs, theirs])

    source.set.remote(parts=[], server=None, link=None)
    source.__ray_call__.remote(lambda self: self.set(link=socket.socket()))
    with pytest.raises(UnserializableError, match=r"link +socket"):
        snapshot.copy_state(source, target)
    with pytest.raises(TypeError, match="a Part into a Member"):
        snapshot.copy_state(ours, target)
    assert ray.get(target.get.remote("mark")) == 1

    target.nap.remote(600)
    with pytest.raises(BusyError, match="Member"):
        snapshot.copy_state(third, target, timeout=0.5)
    ray.kill(target)


def test_a_replay_buffer_is_copied_if_private_and_kept_if_shared():
    def buffer(*values):
        made = snapshot.SharedReplayBuffer(8, {"x": {}})
        made.add(x=np.array(values))
        return made

    common, ours, theirs = buffer(1), buffer(2, 3), buffer(4)
    source, target = Box(common=common, own=ours), Box(common=common, own=theirs)
    snapshot.copy_state(source, target)
    target.own.add(x=5)
    assert target.common is common
    assert target.own.get_all_transitions()["x"].ravel().tolist() == [2, 3, 5]
    assert ours.get_stored_size() == 2


def test_a_module_and_its_optimizer_can_be_copied_apart():
    donor, target = Learner(0), Learner(1)
    donor.train(3)
    weight = target.model.weight
    snapshot.copy_state(donor.model, target.model)
    snapshot.copy_state(donor.optimizer, target.optimizer)
    assert target.model.weight is weight
    start = donor.train(0)
    descend(target.model, target.optimizer, torch.ones(1, 3))
    np.testing.assert_equal(donor.train(0), start)
    descend(donor.model, donor.optimizer, torch.ones(1, 3))
    np.testing.assert_equal(target.train(0), donor.train(0))

    with pytest.raises(ValueError, match=r"weight has shape \(9, 3\) in the source and \(4, 3\)"):
        snapshot.copy_state(Learner(0, width=9).model, target.model)
    np.testing.assert_equal(target.train(0), donor.train(0))


class Trainer:
    def __init__(self):
        self.link, self.weights = socket.socket(), np.zeros(2)


@registrar.recipe(get_state=lambda t: t.weights, set_state=lambda t, s: setattr(t, "weights", s))
def make_trainer():
    return Trainer()


def test_a_recipe_sets_the_state_of_its_product_from_a_private_copy():
    source, target = make_trainer(), make_trainer()
    source.weights += 1
    link = target.link
    snapshot.copy_state(source, target)
    target.weights += 1
    assert (source.weights.tolist(), target.weights.tolist()) == ([1, 1], [2, 2])
    assert target.link is link


@dataclass(slots=True)
class Slotted:
    value: list


@pytest.mark.parametrize(
    ("source", "target"),
    [([[1]], [2, 3]), ({"a": [1]}, {"b": 2}), (Slotted([1]), Slotted([2]))],
)
def test_containers_and_slots_are_overwritten(source, target):
    snapshot.copy_state(source, target)
    assert target == source


@pytest.mark.parametrize(
    "make",
    [
        np.ones,
        torch.ones,
        np.random.default_rng,
        lambda n: deque([n]),
        lambda n: {n},
        lambda n: (n,),
    ],
)
def test_what_keeps_its_state_out_of_sight_is_refused(make):
    with pytest.raises(TypeError, match=r"cannot be overwritten.*clone\(\)"):
        snapshot.copy_state(make(1), make(2))


@snapshot.serializable(transient=["log"])
class Hooked:
    def __init__(self, value):
        self.value, self.log = value, "first"

    def after_restore(self):
        self.log = f"reopened from {self.log} at {1 / self.value}"


def test_hooks_run_and_a_failed_one_leaves_the_target_as_it_was():
    target = Hooked(4)
    snapshot.copy_state(Hooked(2), target)
    assert target.log == "reopened from None at 0.5"
    with pytest.raises(RestoreError, match="ZeroDivisionError"):
        snapshot.copy_state(Hooked(0), target)
    assert vars(target) == {"value": 2, "log": "reopened from None at 0.5"}


def test_a_clone_is_independent_and_leaves_the_generators_alone():
    original = Learner(0)
    start, generator = original.train(2), torch.get_rng_state()
    clone = snapshot.clone(original)
    assert torch.equal(torch.get_rng_state(), generator)
    assert not np.array_equal(clone.train()[0], start[0])
    np.testing.assert_equal(original.train(0), start)
    with pytest.raises(TypeError, match="colour"):
        snapshot.clone(original, colour=1)


def test_copies_of_the_main_scripts_classes_leave_those_classes_alone(tmp_path):
    script = """
        import gymnasium as gym, numpy as np, ray, snapshot

        CALLS = []

        class Env(gym.Env):
            observation_space = action_space = gym.spaces.Discrete(99)

            def reset(self, seed=None, options=None):
                CALLS.append(1)
                self.count = getattr(self, "count", 0) + 1
                return self.count, {}

        @snapshot.actor
        class Holder:
            def __init__(self):
                self.env = Env()

            def reset(self):
                return self.env.reset()[0], isinstance(self.env, Env)

        envs = gym.vector.AsyncVectorEnv([Env])
        envs.reset()
        print(snapshot.clone(snapshot.clone(envs)).reset()[0])

        ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=80 << 20)
        source, target = Holder.remote(), Holder.remote()
        source.reset.remote()
        snapshot.copy_state(source, target)
        print(ray.get(target.reset.remote()))
        Env().reset()
        print(CALLS)
    """
    assert run_script(tmp_path, script).splitlines() == ["[2]", "(2, True)", "[1]"]
