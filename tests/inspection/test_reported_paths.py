"""Every path that a save reports selects its own value."""

import collections
import enum
import functools
import socket
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import ray
from hypothesis import given, settings
from hypothesis import strategies as st

import snapshot
from registry import Registrar, report_loss
from snapshot.codec import freeze

registrar = Registrar("reported")


class Mark:
    """Is reported at each save, under its number."""

    def __init__(self, number):
        self.number = number


registrar.adapter(
    Mark, get_state=lambda mark: report_loss(str(mark.number)) or mark.number, rebuild=Mark
)


class Pair:
    def __init__(self, *members):
        self.members = members

    def __reduce__(self):
        return Pair, self.members


class Key:
    def __init__(self, held=None):
        self.held = held


class Bag(dict):
    pass


@dataclass(slots=True)
class Slotted:
    held: object


Point = collections.namedtuple("Point", "held")
Color = enum.Enum("Color", "RED")
make_key = registrar.recipe(Key)
ODD_KEYS = [
    1,
    -1,
    "a]'\"",
    b"z",
    None,
    (1, "x"),
    (float("nan"),),
    Color.RED,
    np.int64(7),
    1 << 5000,
]

HOLDERS = [
    list,
    tuple,
    collections.deque,
    Point,
    Slotted,
    make_key,
    lambda members: Pair(*members),
    lambda members: set(map(Key, members)),
    lambda members: frozenset(map(Key, members)),
    lambda members: {Key(): member for member in members},
    lambda members: {Key(member): 0 for member in members},
    lambda members: Bag({Key(member): 0 for member in members}),
    lambda members: {(Key(), 1): member for member in members},
    lambda members: dict(zip(ODD_KEYS, members * len(ODD_KEYS), strict=False)),
    lambda members: dict(zip(reversed(ODD_KEYS), members, strict=False)),
    lambda members: SimpleNamespace(**{f"not a name {n}": m for n, m in enumerate(members)}),
    lambda members: functools.partial(print, *members),
    lambda members: lambda: members,
    lambda members: np.fromiter(members, object, len(members)),
    lambda members: ValueError(*members),
]
SHAPES = st.recursive(
    st.none(),
    lambda inner: st.tuples(st.sampled_from(HOLDERS), st.lists(inner, min_size=1, max_size=3)),
    max_leaves=6,
)


def built(shape, leaf):
    return leaf() if shape is None else shape[0]([built(each, leaf) for each in shape[1]])


@pytest.mark.filterwarnings("ignore::snapshot.SnapshotWarning")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(SHAPES)
def test_the_path_of_a_loss_selects_the_value(tmp_path_factory, shape):
    file, numbers = tmp_path_factory.getbasetemp() / "reported", iter(range(100))
    losses = snapshot.save(built(shape, lambda: Mark(next(numbers))), file).losses
    assert len({loss.path for loss in losses}) == next(numbers)
    for loss in losses:
        assert snapshot.load(file, select=loss.path).number == int(loss.reason)


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_path_of_a_node_selects_the_node(cluster, tmp_path, holder):
    graph = {"held": holder([ray.put(0), ray.put(1)])}
    snapshot.save(graph, tmp_path / "file")
    frozen = freeze(graph)
    selected = [snapshot.load(tmp_path / "file", select=path) for path in frozen.external_paths]
    assert ray.get(selected) == ray.get(frozen.externals)
    assert sorted(ray.get(selected)) == [0, 1]


@snapshot.actor(num_cpus=0)
class Numbered:
    def __init__(self, number):
        self.number = number


def test_each_actor_has_a_path_of_its_own(cluster, tmp_path):
    a, b, c, d, e = map(Numbered.remote, range(5))
    graph = {"set": {a, b}, "pair": Pair(c), "keyed": {Key(): d, e: 0}}
    paths = [info.path for info in snapshot.save(graph, tmp_path / "file").actors]
    numbers = [snapshot.load(tmp_path / "file", select=f"{path}.number") for path in paths]
    assert sorted(numbers) == list(range(5))


class Malformed:
    def __reduce__(self):
        return 1, 2


def test_a_value_that_breaks_the_stream_off_is_named_with_the_others():
    with socket.socket() as conn:
        problems = snapshot.check({"a": [Malformed()], "b": conn})
    assert [problem.path for problem in problems] == ["['a'][0]", "['b']"]
