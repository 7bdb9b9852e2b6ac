"""Instances, containers, large values, a deep graph and the global generators."""

import random

import numpy as np

import snapshot
from tests.compat.corpus import FORMAT_1, load
from tests.compat.subjects import objects


def test_plain_instances_and_names():
    graph = load("instances")
    plain = graph["plain"]
    assert type(plain) is objects.Plain and plain.number == 7 and plain.itself is plain
    assert graph["method"] == plain.names
    assert graph["named"] == [objects.Plain, objects.Colour.GREEN, random, len, objects.NOTHING]
    first, second = graph["markers"]
    assert type(first) is object and first is second
    assert type(graph["point"]) is objects.Point and graph["point"] == (1, 2)
    assert graph["settings"] == objects.Settings(0.5, [8, 8])


def test_instances_that_pickle_would_get_wrong():
    graph = load("instances")
    peer, tally, window, failure = (graph[key] for key in ("peer", "tally", "window", "failure"))
    (other,) = peer.peers
    assert (peer.name, other.name) == ("first", "second") and peer in other.peers
    assert type(tally) is objects.Tally and tally == {"wins": [1]}
    assert (tally.default_factory, tally.label) == (list, "tally")
    assert type(window) is objects.Window and (list(window), window.maxlen) == ([1, 2, 3], 3)
    assert type(failure) is objects.Failure and (failure.args, failure.code) == (("code 3",), 3)


def test_serializable_instances():
    graph = load("instances")
    assert vars(graph["holder"]) == {"number": 1, "scratch": None, "restored": True}
    assert vars(graph["versioned"]) == {"number": 2}
    assert graph["history"] == [1, 2] and graph["history"].label == "history"
    assert graph["envelope"].holder.lock.acquire(blocking=False)


def test_large_values():
    large = load("instances")["large"]
    assert large == [b"b" * 65536, b"a" * 65536, "é\udc80" * 65536]
    assert list(map(type, large)) == [bytes, bytearray, str]


def test_a_deep_graph():
    link = load("deep")
    for number in reversed(range(1500)):
        assert link.number == number
        link = link.next
    assert link is None


def test_generators():
    python, modern, legacy = snapshot.load(FORMAT_1 / "generators.snapshot")
    assert random.random() == random.Random(1).random()
    assert np.random.rand() == np.random.RandomState(2).rand()
    assert python.random() == random.Random(3).random()
    assert modern.random() == np.random.default_rng(4).random()
    assert legacy.rand() == np.random.RandomState(5).rand()
