"""Actors, refs, Ray's callables and a `SamplerPool`."""

import random

import numpy as np
import pytest
import ray

import snapshot
from tests.compat.corpus import load
from tests.compat.subjects import actors

pytestmark = pytest.mark.usefixtures("cluster")


def inside(actor, function):
    return ray.get(actor.apply.remote(function))


def test_actors_and_callables():
    graph = load("actors")
    member = graph["member"]
    plain = inside(member, lambda own: (own.count, own.scratch, own.restored, random.random()))
    assert plain == (5, None, True, random.Random(1).random())
    assert inside(member, lambda own: (own.own_class is type(own), own.callback(2))) == (True, 7)
    assert ray.get(graph["method"].remote(3)) == 10

    table, refs = inside(member, lambda own: (own.table, own.refs))
    assert inside(table, lambda own: (dict(own), own.number)) == ({"key": "value"}, 7)
    assert refs == [graph["ref"]] and ray.get(graph["ref"]) == [1, 2]
    assert inside(graph["gauge"], lambda own: dict(vars(own))) == {"level": 9}

    assert graph["decorated"] is actors.double
    assert ray.get(graph["wrapped"].remote(2)) == 6


def test_a_sampler_pool_goes_on_as_it_would_have():
    graph = load("sampler-pool")
    with graph["pool"] as pool:
        assert type(pool) is snapshot.SamplerPool and (pool.num_workers, pool.timeout) == (2, 100)
        assert pool.invoke_all(lambda own: own.name) == ["left", "right"]
        assert pool.invoke_all(lambda own: np.random.rand()) == graph["next draws"]
        runs = pool.run_collect(3, lambda own, number: (np.random.rand(), 1))
        assert runs == (graph["next runs"], 3)
