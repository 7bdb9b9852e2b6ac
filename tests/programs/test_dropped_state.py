import copy
import json
import pickle
import random

import numpy as np
import pytest
import ray

import snapshot

MAKERS = [np.random.default_rng, np.random.RandomState, random.Random]


class Forgetful:
    def __init__(self, held):
        self.held, self.size = held, 3

    def __getstate__(self):
        return {**vars(self), "held": None}


class Remade:
    def __init__(self, seed):
        self.seed, self.noise = seed, {"action": [np.random.default_rng(seed)]}

    def __reduce__(self):
        return Remade, (self.seed,)


class Converting:
    def __init__(self, rng, convert):
        self.rng, self.convert = rng, convert

    def __getstate__(self):
        return {"position": self.convert(self.rng)}


@snapshot.serializable(transient=["held"])
class Declared(Forgetful):
    pass


@snapshot.actor(num_cpus=0)
class Sampler(Forgetful):
    pass


@pytest.mark.parametrize("make", MAKERS)
def test_a_generator_is_warned_of_once_and_listed_for_each_holder(make, tmp_path):
    store, run = snapshot.Store(tmp_path), {"all": [Forgetful(make(1)), Forgetful(make(2))]}
    with pytest.warns(snapshot.SnapshotAdvice, match="^dropped-state: .*generator") as caught:
        store.save(run)
        info = store.save(run)
    assert len(caught) == 1
    assert [loss.path for loss in info.losses] == ["['all'][0].held", "['all'][1].held"]


def test_a_generator_inside_what_reduce_drops():
    (loss,) = snapshot.check([Remade(1)])
    assert loss.path == "[0].noise"
    assert "Remade.__reduce__" in loss.reason


@pytest.mark.parametrize(
    "value",
    [
        Converting(np.random.default_rng(), lambda rng: rng.bit_generator.state),
        Converting(np.random.default_rng(), lambda rng: json.dumps(rng.bit_generator.state)),
        Converting(np.random.default_rng(), lambda rng: [rng]),
        Converting(np.random.default_rng(), copy.deepcopy),
        Converting(np.random.RandomState(), np.random.RandomState.get_state),
        Converting(random.Random(), random.Random.getstate),
        Converting(random.Random(), pickle.dumps),
        Declared(random.Random()),
        Forgetful(np.random.mtrand._rand),
        Forgetful(random.SystemRandom()),
        Forgetful(np.random),
        [Forgetful(shared := random.Random()), shared],
    ],
)
def test_a_generator_that_is_not_lost(value):
    assert snapshot.check(value) == []


def test_handles_in_the_driver_and_a_generator_in_an_actor(cluster, tmp_path):
    sampler = Sampler.remote(random.Random())
    with pytest.warns(snapshot.SnapshotAdvice, match=r"^dropped-state: \[0\].held .*actor handle"):
        info = snapshot.save([Forgetful([sampler])], tmp_path / "a")
    assert [loss.path for loss in info.losses] == ["[0].held"]
    assert [loss.path for loss in snapshot.check([Forgetful(sampler), sampler])] == ["[1].held"]
    ray.kill(sampler)
