"""`load(into=)`: the loaded state, in the objects that were there."""

import collections
import random
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import ray
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import snapshot
from registry import Registrar
from snapshot.codec import freeze


@pytest.fixture
def load_into(tmp_path):
    def load_into(saved, live, **options):
        snapshot.save(saved, tmp_path / "file")
        assert snapshot.load(tmp_path / "file", into=live, **options) is live
        return live

    return load_into


class Plain:
    def __init__(self, value):
        self.value = value


@dataclass(slots=True)
class Slotted:
    value: object


class Bag(dict):
    pass


class Reduced(Plain):
    def __reduce__(self):
        return Reduced, (self.value,)


class Engine(Plain):
    pass


def set_items(engine, state):
    engine.value.clear()
    engine.value.extend(state["items"])


registrar = Registrar("into")
registrar.adapter(
    Engine,
    get_state=lambda engine: {"items": engine.value},
    allocate=lambda cls: cls([]),
    set_state=set_items,
)


@registrar.recipe(get_state=lambda made: made.value, set_state=Plain.__init__)
def make(size):
    return Plain(size)


def product(number):
    made = make(3)
    made.value = number
    return made


KINDS = {
    "list": lambda n: [n] * n,
    "dict": lambda n: {n: n},
    "set": lambda n: {n},
    "deque": lambda n: collections.deque([n], 5),
    "OrderedDict": lambda n: collections.OrderedDict({n: n}),
    "defaultdict": lambda n: collections.defaultdict(list, {n: [n]}),
    "Counter": lambda n: collections.Counter([n]),
    "dict subclass": lambda n: Bag({n: n}),
    "bytearray": lambda n: bytearray([n]),
    "instance": Plain,
    "slots": Slotted,
    "namespace": lambda n: SimpleNamespace(**{f"a{n}": n}),
    "reduced": Reduced,
    "adapted": lambda n: Engine([n]),
    "product": product,
    "small array": lambda n: np.full(3, n),
    "array": lambda n: np.full((40, 40), n, order="F"),
    "object array": lambda n: np.array([{n}, None]),
    "masked array": lambda n: np.ma.array([n, n], mask=[n == 1, 0]),
    "tensor": lambda n: torch.full((3,), n),
    "parameter": lambda n: torch.nn.Parameter(torch.full((3,), float(n)), n == 1),
    "Random": random.Random,
    "Generator": np.random.default_rng,
    "RandomState": np.random.RandomState,
    "torch.Generator": lambda n: torch.Generator().manual_seed(n),
}


def encoding(value):
    """Equal for equal values with equal sharing. A copy first, as that evens out trifles."""
    reader = freeze(freeze(value).thaw()).reader
    return [bytes(reader.blob(number)) for number in range(len(reader.sizes))]


@pytest.mark.parametrize("kind", KINDS)
def test_a_member_keeps_its_identity_and_takes_the_saved_state(load_into, kind):
    saved, held = KINDS[kind](1), KINDS[kind](2)
    live = load_into({"pair": (saved, 0), "again": [saved]}, {"pair": (held, 1), "surplus": 1})
    assert live["pair"][0] is held is live["again"][0] and list(live) == ["pair", "again"]
    assert encoding(held) == encoding(saved)


def graph_of(plan):
    """Containers and arrays that hold and overlap each other as the plan says."""
    made = []
    for kind, number, links in plan:
        held = [made[link % len(made)] for link in links if made]
        arrays = [each for each in held if type(each) is np.ndarray]
        if kind == "view" and arrays:
            made.append(arrays[0][number % 2 :][: 60 - 10 * (number % 3)])
        elif kind in ("array", "view"):
            made.append(np.arange(60.0) + number)
        else:
            made.append(kind([number, *held]))
    return made


PLANS = st.lists(
    st.tuples(
        st.sampled_from([list, tuple, Plain, Slotted, "array", "view"]),
        st.integers(0, 5),
        st.lists(st.integers(0, 9), max_size=2),
    ),
    max_size=7,
)


def behaviour(graph):
    """Which members are one object, and what each array shows after a write to each."""
    numbers, arrays, seen = {}, [], []
    pending = [graph]
    for obj in pending:
        if isinstance(obj, int):
            seen.append(obj)
            continue
        seen.append((type(obj), len(numbers) if type(obj) is tuple else numbers.get(id(obj))))
        if id(obj) not in numbers:
            numbers[id(obj)] = len(numbers)
            if type(obj) is np.ndarray:
                arrays.append(obj)
            else:
                pending += obj if isinstance(obj, list | tuple) else [obj.value]
    for array in arrays:
        array *= 2
    return seen, [array.tolist() for array in arrays]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(PLANS, PLANS, st.booleans())
def test_the_result_is_that_of_a_plain_load_whatever_was_there(
    tmp_path_factory, saved, other, alike
):
    file = tmp_path_factory.getbasetemp() / "into"
    snapshot.save(graph_of(saved), file)
    if alike:
        other = [(kind, *rest) for (kind, *_), (_, *rest) in zip(saved, other, strict=False)]
    live = snapshot.load(file, into=graph_of(other))
    assert behaviour(live) == behaviour(snapshot.load(file))


def trained(seed, steps):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    pair = model, torch.optim.Adam(model.parameters())
    return train(pair, steps)


def train(pair, steps):
    for _ in range(steps):
        pair[1].zero_grad()
        pair[0](torch.arange(6.0).view(2, 3)).cos().sum().backward()
        pair[1].step()
    return pair


def test_an_optimizer_outside_still_drives_the_module(load_into):
    saved, live = trained(0, 2), trained(1, 0)
    parameters = list(live[0].parameters())
    load_into(saved, live)
    assert list(map(id, live[0].parameters())) == list(map(id, parameters))
    train(saved, 2), train(live, 2)
    assert all(map(torch.equal, saved[0].parameters(), parameters))


def test_a_mapped_file_is_never_written(load_into, tmp_path):
    mapped = np.memmap(tmp_path / "data", float, "w+", shape=100)
    live = load_into([np.ones(100)], [np.asarray(mapped)])
    assert (live[0].sum(), mapped.sum()) == (100, 0)


def test_another_type_is_refused_before_anything_changes(load_into):
    with pytest.raises(snapshot.RestoreError, match="holds a dict, and into= is a list"):
        load_into({}, live := [1])
    assert live == [1]


class Breaks(Plain):
    def __setstate__(self, state):
        raise ValueError("no")


def test_a_later_failure_says_that_the_object_is_unusable(load_into):
    with pytest.raises(snapshot.RestoreError, match="unusable, until a load into it succeeds"):
        load_into([Breaks(1)], live := [1])
    assert load_into([2], live) == [2]


class Member:
    def __init__(self, value, peer=None):
        self.value, self.peer = value, peer

    def show(self):
        return vars(self)

    def set(self, **attributes):
        vars(self).update(attributes)


Decorated = snapshot.actor(num_cpus=0)(Member)


def test_live_actors_are_refilled_under_their_handles_and_others_are_started(cluster, load_into):
    inner = Decorated.remote("inner")
    saved = [
        Decorated.remote(0, inner),
        Decorated.remote(1),
        Decorated.options(max_restarts=1).remote(2),
    ]
    live = [Decorated.remote(5, Decorated.remote(6)), *map(Decorated.remote, (7, 8, 9))]
    before, peer = list(live), ray.get(live[0].show.remote())["peer"]
    ray.get(live[0].set.remote(extra=1))
    ray.kill(live[1])
    load_into(saved, live)
    assert [one == other for one, other in zip(live, before, strict=False)] == [True, False, False]
    states = ray.get([actor.show.remote() for actor in (*live, peer, before[3])])
    assert states[0] == {"value": 0, "peer": peer}
    assert [state["value"] for state in states] == [0, 1, 2, "inner", 9]


def test_a_full_cluster_a_name_and_a_group_need_no_second_copy(cluster, tmp_path):
    group = ray.util.placement_group([{"CPU": 2}])
    strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group)
    live = {
        "named": Decorated.options(name="into", num_cpus=2).remote(1),
        "grouped": ray.remote(Member).options(num_cpus=2, scheduling_strategy=strategy).remote(2),
    }
    try:
        snapshot.save(live, tmp_path / "file")
        before = dict(live)
        ray.get([actor.set.remote(value=0) for actor in live.values()])
        live["moved"] = live.pop("named")
        assert snapshot.load(tmp_path / "file", into=live) == before
        assert [ray.get(actor.show.remote())["value"] for actor in live.values()] == [1, 2]
    finally:
        ray.kill(before["named"])
        ray.util.remove_placement_group(group)


class Unreadable(list):
    def __reduce__(self):
        return Unreadable, (), None, (1 // item for item in self)


def test_a_live_object_that_cannot_be_read_is_not_taken_for_a_damaged_snapshot(tmp_path):
    snapshot.save(state := {"items": Unreadable([1])}, tmp_path / "file")
    state["items"].append(0)
    with pytest.raises(snapshot.RestoreError, match=r"(?s)live state cannot be read.*ZeroDivision"):
        snapshot.load(tmp_path / "file", into=state)
