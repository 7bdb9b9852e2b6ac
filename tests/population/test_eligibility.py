"""State that only a rule or a pickling method can see survives each shortcut of a map."""

import copyreg
import itertools

import pytest
import torch

import snapshot
from registry import Registrar
from snapshot import PolicyMap
from snapshot.population.policies.fastpath.eligible import scan_if_eligible
from tests.population.policies import Agent

pytestmark = pytest.mark.usefixtures("cluster")

registrar = Registrar("tests.eligibility")
KEYS = range(6)
"""Enough for a template to be taken."""
engine = {}
"""Stands for a C library, which keeps weights behind integer handles."""
handles = itertools.count()


def allocate(weight=0):
    engine[handle := next(handles)] = weight
    return handle


def read(owner):
    return engine[owner.handle]


def write(owner, weight):
    owner.handle = allocate(weight)


class Model:
    def __init__(self, weight=0):
        write(self, weight)


class Adapted(Model):
    pass


class Registered(Model):
    pass


class WithState(Model):
    def __getstate__(self):
        return [read(self)]

    def __setstate__(self, state):
        write(self, *state)


class WithGetState(Model):
    def __getstate__(self):
        return {"handle": allocate(read(self))}


class WithSetState(Model):
    def __setstate__(self, state):
        write(self, engine[state["handle"]])


class WithReduce(Model):
    def __reduce__(self):
        return type(self), (read(self),)


class WithReduceEx(Model):
    def __reduce_ex__(self, protocol):
        return type(self), (read(self),)


class Allocating:
    """Its attributes come back as they were. A new engine entry is made for them to refer to."""

    def __new__(cls, handle=None, weight=0):
        self = super().__new__(cls)
        self.handle = next(handles) if handle is None else handle
        engine[self.handle] = weight
        return self


class WithNewArgs(Allocating):
    def __getnewargs__(self):
        return self.handle, read(self)


class WithNewArgsEx(Allocating):
    def __getnewargs_ex__(self):
        return (self.handle,), {"weight": read(self)}


@snapshot.serializable
class Declared(Model):
    def after_restore(self):
        write(self, read(self))


class AdaptedLayer(torch.nn.Identity):
    def __init__(self, weight=0):
        super().__init__()
        write(self, weight)


class StatefulOptimizer(torch.optim.SGD):
    def __init__(self):
        super().__init__([torch.zeros(1)])
        write(self, 0)

    def __getstate__(self):
        return [read(self)]

    __setstate__ = WithState.__setstate__


class Metaclass(type):
    pass


def new_class(weight=0, metaclass=Metaclass):
    return metaclass("Made", (), {"handle": allocate(weight)})


registrar.adapter(Adapted, get_state=read, rebuild=Adapted)
registrar.adapter(AdaptedLayer, get_state=read, rebuild=AdaptedLayer)
registrar.adapter(Metaclass, get_state=read, rebuild=new_class)
copyreg.pickle(Registered, lambda model: (Registered, (read(model),)))


@registrar.recipe(get_state=read, set_state=write)
def product():
    return Model()


@registrar.recipe(get_state=read, set_state=write)
def function_product():
    def function():
        pass

    write(function, 0)
    return function


def instance_of_adapted_class():
    return new_class()()


def filled(make, swappable):
    policies = PolicyMap(1, swappable=swappable)
    policies.update((key, {"layer": torch.nn.Linear(1, 1), "model": [make()]}) for key in KEYS)
    return policies


def train(policies, times):
    for key in [*KEYS] * times:
        engine[policies[key]["model"][0].handle] += key


def weights(policies):
    return [read(policies[key]["model"][0]) for key in KEYS]


@pytest.mark.parametrize("swappable", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        *(product, function_product, Adapted, AdaptedLayer, new_class, instance_of_adapted_class),
        *(WithState, WithReduce, WithReduceEx, WithNewArgs, WithNewArgsEx),
        *(Registered, StatefulOptimizer),
    ],
)
def test_no_update_to_hidden_state_is_lost(make, swappable):
    policies = filled(make, swappable)
    train(policies, 3)
    assert weights(policies) == [3 * key for key in KEYS]


@pytest.mark.parametrize("swappable", [False, True])
@pytest.mark.parametrize("make", [WithGetState, WithSetState, Declared])
def test_a_method_runs_on_every_trip_through_a_stash(make, swappable):
    policies = filled(make, swappable)
    met = [policies[key]["model"][0].handle for key in [*KEYS] * 3]
    assert len(set(met)) == len(met)


@pytest.mark.parametrize("swappable", [False, True])
@pytest.mark.parametrize(
    "register",
    [
        lambda cls: registrar.adapter(cls, get_state=read, rebuild=cls, name=str(next(handles))),
        lambda cls: copyreg.pickle(cls, lambda model: (cls, (read(model),))),
        lambda cls: setattr(cls, "__reduce__", WithReduce.__reduce__),
    ],
    ids=["adapter", "copyreg", "method"],
)
def test_a_rule_counts_although_it_came_after_the_stash(register, swappable):
    class Late(Model):
        pass

    policies = filled(Late, swappable)
    weights(policies)
    assert scan_if_eligible(policies[0])
    register(Late)
    train(policies, 3)
    weights(policies)
    engine.clear()  # Only a stash that went by the rule has the weight.
    policies[KEYS[-1]] = None
    assert [read(policies[key]["model"][0]) for key in KEYS[:-1]] == [3 * key for key in KEYS[:-1]]


def test_a_class_that_a_recipe_built_is_not_eligible():
    made = registrar.recipe(new_class)(metaclass=type)
    assert scan_if_eligible([new_class(metaclass=type)()])
    assert not scan_if_eligible([made]) and not scan_if_eligible([made()])


def test_a_pickling_method_on_an_instance_is_not_eligible():
    model = Model()
    model.__getstate__ = dict
    assert not scan_if_eligible(model)


def test_torchs_own_modules_and_optimizers_are_eligible():
    agent = Agent(0)
    agent.learn()
    agent.more = torch.nn.ModuleList(
        [torch.nn.Conv2d(1, 1, 1), torch.nn.BatchNorm1d(2), torch.nn.TransformerEncoderLayer(2, 1)]
    )
    agent.others = [cls(agent.parameters()) for cls in (torch.optim.SGD, torch.optim.AdamW)]
    agent.settings = torch.float32, torch.device("cpu"), torch.Size([1]), WithState
    assert scan_if_eligible(agent)


def test_a_module_stays_eligible_after_another_was_compiled():
    torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
    assert scan_if_eligible(torch.nn.Linear(1, 1))
