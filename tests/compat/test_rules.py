"""Recipes, adapters and `serializable` instances, in snapshots and in plain pickles."""

import pickle
import random

import pytest

import snapshot
from registry import Registrar, rule_for
from tests.compat.corpus import load, unpickle
from tests.compat.subjects import objects, rules

HOLDERS = ["serializable", "serializable-protocol-2"]


def assert_covered(graph):
    solver, link, generator = graph["solver"], graph["link"], random.Random(1)
    # The factory saw its arguments as they were at the call, and they have moved on since.
    assert (solver.weights.tolist(), solver.offset) == ([1, 2, 3], generator.random())
    assert graph["sizes"] == [1, 2, 100] and graph["generator"].random() == generator.random()
    assert type(link) is rules.Link and link.itself is link and link.handle.number == 7
    assert graph["scaled"].apply(5) == 10 and graph["function"](5) == 15


def test_what_rules_cover_in_a_snapshot():
    graph = load("rules")
    assert_covered(graph)
    assert snapshot.check(graph) == []


@pytest.mark.parametrize("name", HOLDERS)
def test_what_rules_cover_in_a_pickle(name):
    assert_covered(vars(unpickle(name)))
    assert_covered(vars(pickle.loads(pickle.dumps(unpickle(name)))))


@pytest.mark.parametrize("name", HOLDERS)
def test_a_pickled_serializable_instance(name):
    holder = unpickle(name)
    assert type(holder) is objects.Holder and (holder.scratch, holder.restored) == (None, True)
    assert holder.event.is_set() and holder.lock.acquire(blocking=False)
    assert holder.nested[0].lock is holder.lock and holder.nested[1] == {"lock": (holder.lock,)}
    assert holder.slotted.number == 3 and not holder.slotted.lock.locked()
    assert vars(holder.versioned) == {"number": 2}


@pytest.mark.parametrize("read", [load, unpickle])
def test_registrars_and_rules_themselves(read):
    graph = read("rules")
    assert graph["registrar"] is rules.registrar
    own = graph["own"]
    assert type(own) is Registrar and (own.name, own.label) == ("tests.compat.own", "mine")
    assert graph["recipe"] is rule_for(rules.make_solver([1])) is rule_for(graph["factory"]([1]))
    assert graph["adapter"] is rule_for(rules.Handle(0))
