"""`reseed=`: each random generator of a copy gets a stream of its own, from the seed and path."""

import random

import gymnasium
import numpy as np
import pytest
import ray
import torch

import snapshot
from registry import Registrar
from snapshot import codec
from tests.runs.subjects import Counted, Plain

registrar = Registrar("tests.runs.reseed")


class Hidden:
    def __init__(self):
        self.rng = np.random.default_rng(0)


def set_position(hidden, state):
    hidden.rng.bit_generator.state = state


@registrar.recipe(get_state=lambda hidden: hidden.rng.bit_generator.state, set_state=set_position)
def make_hidden():
    return Hidden()


class Holder:
    def __init__(self):
        self.twins = [np.random.default_rng(0), np.random.default_rng(0)]
        self.alias = self.twins[0]
        self.legacy, self.python = np.random.RandomState(0), random.Random(0)
        self.legacy.standard_normal(), self.python.gauss()  # Each has a second draw at hand.
        self.torch = torch.Generator().manual_seed(0)
        self.seeds = np.random.SeedSequence(0)
        self.env = gymnasium.make("CartPole-v1")
        self.env.reset(seed=0)
        self.product, self.stashed = make_hidden(), codec.freeze(random.Random(0))
        self.global_rng, self.weights = np.random.mtrand._rand, np.arange(3)

    def draws(self):
        assert self.alias is self.twins[0] and self.weights.tolist() == [0, 1, 2]
        return [
            *(each.random() for each in self.twins),
            self.twins[0].spawn(1)[0].random(),
            self.legacy.standard_normal(),
            self.python.gauss(),
            torch.rand(1, generator=self.torch).item(),
            self.seeds.generate_state(1).item(),
            self.env.reset()[0].tolist(),
            self.product.rng.random(),
            self.stashed.thaw().random(),
        ]


def all_differ(one, other):
    return all(a != b for a, b in zip(one, other, strict=True))


def test_each_stream_depends_on_the_seed_and_the_path_and_the_source_keeps_its_own():
    source, before = Holder(), np.random.get_state()[1].tolist()
    seven, again, eight = (snapshot.clone(source, reseed=seed).draws() for seed in (7, 7, 8))
    snapshot.copy_state(source, target := Holder(), reseed=7)
    assert seven == again == target.draws() and seven[0] != seven[1]
    assert source.draws() == (original := Holder().draws())
    assert all_differ(seven, eight) and all_differ(seven, original)
    assert np.random.get_state()[1].tolist() == before


def test_a_reseeded_fork_or_rewind_resumes_with_new_streams_once(tmp_path):
    def resumed(store):
        return [*store.load_or(list).draws(), random.random(), np.random.random(), torch.rand(1)]

    random.seed(0), np.random.seed(0), torch.manual_seed(0)  # Another test may have reseeded them.
    store = snapshot.Store(tmp_path / "run")
    store.save(Holder(), 3)
    original, fork = resumed(store), store.fork(tmp_path / "fork", reseed=7)
    forked = resumed(fork)
    assert all_differ(forked, original) and resumed(store) == original
    store.rewind(3, reseed=7)
    assert resumed(store) == forked and [info.step for info in store.list()] == [3]

    holder = fork.load_or(list)
    holder.draws()
    fork.save(holder)
    assert holder.draws() == fork.load().draws()


@pytest.mark.usefixtures("cluster")
def test_actors_get_new_streams_and_new_global_ones():
    def draws(members):
        draw = lambda self: [self.rng.random(), np.random.random(), random.random()]  # noqa: E731
        return ray.get([member.__ray_call__.remote(draw) for member in members])

    source = [Counted.remote(0), Plain.remote(0)]
    copy = snapshot.clone(source, reseed=7)
    cloned = draws(copy)
    assert all_differ(*cloned)
    snapshot.copy_state(source, copy, reseed=7)
    assert draws(copy) == cloned
    assert all(map(all_differ, draws(source), cloned))
