"""Code that was saved by value.

Nothing guards a pickle's bytecode, so another Python only checks the names that it contains.
"""

import pkgutil

import pytest

import snapshot
from registry import rule_for, user_adapters
from tests.compat import stored
from tests.compat.corpus import FORMAT_1, RUNS_BYTECODE, given_bytecode, unpickle
from tests.compat.subjects import objects


@given_bytecode("bytecode")
def test_functions(graph):
    assert (graph["add"](), graph["add"](2), graph["read"]()) == (11, 13, 13)
    assert graph["add"].label == "adds"
    assert graph["with globals"](2) == 8 and eval(graph["code"]) == 42


def assert_local_classes(graph):
    instance = graph["instance"]
    assert isinstance(instance, objects.Holder) and instance.doubled() == 8
    assert (instance.cache, instance.own_getstate, instance.restored) == (None, True, True)
    assert not instance.lock.locked()
    assert snapshot.clone(instance).doubled() == 8
    assert (graph["mode"].name, graph["mode"].value) == ("FAST", 1)


@given_bytecode("bytecode")
def test_local_classes(graph):
    assert_local_classes(graph)


def assert_products(made):
    for graph in (made, snapshot.clone(made)):
        assert graph["class"]().apply(5) == 10 and graph["function"](5) == 15
        assert all(map(rule_for, graph.values()))


def assert_rules(found):
    box = found["factory"](5)
    assert box.number == 5 and rule_for(box) is found["recipe"]
    assert snapshot.clone(box).number == 5
    assert found["adapter"] in user_adapters()


def assert_carried_rules(holder):
    assert (holder.box.number, holder.token.number) == (5, 6)
    assert rule_for(holder.box) and rule_for(holder.token)


def assert_public_code(function):
    code = function()
    assert code and code == {name: pkgutil.resolve_name(name) for name in code}


PICKLES = {
    "bytecode-local-classes": assert_local_classes,
    "bytecode-products": assert_products,
    "bytecode-rules": assert_rules,
    "bytecode-carried-rules": assert_carried_rules,
    "bytecode-public-code": assert_public_code,
}


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_with_bytecode(name):
    for stored_name in stored.own_names(FORMAT_1 / f"{name}.pickle"):
        pkgutil.resolve_name(stored_name)
    if RUNS_BYTECODE:
        PICKLES[name](unpickle(name))
