import collections
import dataclasses
import enum
import functools
import json
import random
import re
import typing
from abc import ABC, abstractmethod

import numpy as np
import pytest

import snapshot
from snapshot.codec import encode, freeze
from snapshot.core import paths
from snapshot.storage import blob_pieces
from tests.codec.trips import loaded, problems, stored, trip
from tests.processes import run_script

MISSING = object()
counter = 0


class Recent(collections.OrderedDict):
    def __init__(self, limit):
        self.limit = limit

    def __setitem__(self, key, value):
        super().__setitem__(key, value * self.limit)


class Tally(collections.defaultdict): ...


class Window(collections.deque):
    def __init__(self, size):
        super().__init__(maxlen=size)


class Dotted(dict):
    def __init__(self):
        self.__dict__ = self


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Vertex:
    def __init__(self, name):
        self.neighbours, self.name = set(), name

    def __hash__(self):
        return hash(self.name)


class Diverged(ValueError):
    def __init__(self, step, loss):
        super().__init__(f"step {step}")
        self.loss = loss


Step = collections.namedtuple("Step", "obs reward")
Swapped = collections.namedtuple("Swapped", "reward obs")


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: int
    y: int


@dataclasses.dataclass(frozen=True, slots=True)
class Turned:
    y: int
    x: int


class Before(enum.Enum):
    WALK = enum.auto()


class After(enum.Enum):
    CRAWL = enum.auto()
    WALK = enum.auto()


def test_container_subclasses_are_not_filled_through_their_own_methods():
    recent, tally, window, dotted = Recent(2), Tally(list), Window(2), Dotted()
    recent["b"], recent["a"], tally.unit, dotted.a = 1, 2, "steps", dotted
    recent.move_to_end("b")
    window.extend([1, 2, 3])
    recent, tally, window, dotted = trip([recent, tally, window, dotted])
    assert (list(recent.items()), recent.limit) == ([("a", 4), ("b", 2)], 2)
    assert (tally["new"], tally.unit, list(window), window.maxlen) == ([], "steps", [2, 3], 2)
    dotted["b"] = 1
    assert dotted.b == 1 and dotted.a is dotted


def test_a_wrapper_that_delegates_attributes():
    assert trip(Wrapper(Wrapper(3j))).imag == 3


def test_instances_that_are_hashed_on_a_cycle():
    a, b = Vertex("a"), Vertex(("b", 1))
    a.neighbours, b.neighbours = {b}, {a: 1}
    a = trip(a)
    (b,) = a.neighbours
    assert b.neighbours[a] == 1 and list(vars(a)) == ["neighbours", "name"]


def test_an_exception_with_its_own_arguments():
    error = trip(Diverged(3, 1e9))
    assert (type(error), error.args, error.loss) == (Diverged, ("step 3",), 1e9)


def test_globals_that_mean_only_their_identity():
    lone = object()
    values = [MISSING, dataclasses.MISSING, NotImplemented, type(None), np.add, typing.Any, np]
    *again, first, second = trip([*values, lone, lone])
    assert all(a is b for a, b in zip(again, values, strict=True))
    assert first is second and type(first) is object


def test_the_standard_library_is_named_by_its_public_modules():
    header = encode([json.JSONDecoder, snapshot.BusyError]).header
    assert header["names"] == ["json:JSONDecoder", "snapshot:BusyError"]


def test_members_and_fields_go_by_name_when_the_code_reorders_them():
    renames = {f"{__name__}:Before": After, f"{__name__}:Point": Turned}
    assert trip([Before.WALK, Point(1, 2)], renames=renames) == [After.WALK, Turned(y=2, x=1)]
    with pytest.raises(snapshot.RestoreError, match="fields have changed places"):
        trip(Step(1, 2), renames={f"{__name__}:Step": Swapped})


def test_closures_share_their_variables_and_their_modules_globals():
    total = 0

    def add(n, *, times=2):
        nonlocal total
        global counter
        counter += 1
        total += times
        return add(n - 1) if n else None

    add, read = trip([add, lambda: total])
    before = counter
    add(2)
    assert (read(), total, counter) == (6, 0, before + 3)


def test_local_classes_work_in_a_new_process_and_are_left_alone_in_this_one(tmp_path):
    class Shape(ABC):
        made = 1

        @abstractmethod
        def area(self): ...

    class Kind(enum.Enum):
        FLAT = 1

    @snapshot.serializable(transient=["cache"])
    @dataclasses.dataclass
    class Square(Shape):
        side: int
        kind: Kind = Kind.FLAT

        def area(self):
            return np.square(self.side)

        @functools.cached_property
        def cache(self):
            return super().made

    snapshot.save(Square(3), tmp_path / "s")
    Shape.made = 2
    assert type(snapshot.load(tmp_path / "s")) is Square and Shape.made == 2
    script = "import snapshot; s = snapshot.load('s'); print(s.area(), s.kind.name, s.cache)"
    assert run_script(tmp_path, script) == "9 FLAT 1\n"


@pytest.mark.parametrize("name", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_held_generators_go_on_and_saving_draws_nothing(name):
    def draw(python, modern, legacy, sharing):
        small = modern.integers(9, dtype=np.uint32), sharing.integers(9, dtype=np.uint32)
        return python.gauss(), small, legacy.normal(), modern.spawn(1)[0].random()

    def make():
        bits = getattr(np.random, name)(1)
        held = random.Random(1), np.random.Generator(bits), np.random.RandomState(1)
        held += (np.random.Generator(bits),)
        draw(*held)
        held[1].integers(9, dtype=np.uint32)
        return held

    held = make()
    assert draw(*trip(held)) == draw(*held) == draw(*make())


def test_a_held_global_generator_is_still_the_global_one():
    uniform, gauss = trip([np.random.uniform, random.gauss])
    assert uniform.__self__ is np.random.uniform.__self__
    assert gauss.__self__ is random.gauss.__self__


def test_equal_graphs_give_equal_blobs():
    def blobs():
        flat = np.arange(1000.0)
        value = {"a": flat[::2], "b": [np.ones(500), flat], "f": lambda: 1}
        return [b"".join(blob_pieces(blob)) for blob in encode(value).blobs]

    assert blobs() == blobs()


def test_a_frozen_graph_is_private_and_takes_the_renames_of_a_load_along():
    weights = np.zeros(1000)
    frozen = freeze([Point(1, 2), weights, Before.WALK])
    weights += 1
    frozen.thaw()[1][:] = 2
    renamed = loaded(*stored(frozen), renames={f"{__name__}:Point": Turned})
    reader, header = stored(renamed)
    assert f"{__name__}:Point" not in header["names"]
    point, weights, member = loaded(reader, header, {f"{__name__}:Before": After}).thaw()
    assert (point, weights.any(), member) == (Turned(y=2, x=1), False, After.WALK)


def test_problems_of_a_frozen_graph_are_reported_under_its_path():
    inner = {"feed": (n for n in range(1))}
    assert list(problems([freeze(inner, strict=False)])) == ["[0]['feed']"]
    with pytest.raises(snapshot.UnserializableError, match=r"\['feed'\] +generator"):
        freeze(inner)


def test_paths_of_offenders_are_spelled_as_in_python():
    def feed():
        return (n for n in range(1))

    held = feed()
    found = problems(
        {
            (1, "a"): Step(feed(), 0),
            np.int64(7): collections.deque([Point(0, feed())]),
            "it's\n": lambda: held,
            Before.WALK: Wrapper(Tally(None, a=feed())),
        }
    )
    assert set(found) == {
        "[(1, 'a')].obs",
        "[7][0].y",
        '["it\'s\\n"].__closure__[0].cell_contents',
        "[Before.WALK].inner['a']",
    }


@pytest.mark.parametrize("text", ["", "a", "a.b[3].c", "['x]'][-1]", "[(1, 'a')][b'z'].é"])
def test_paths_read_back(text):
    assert paths.format(paths.parse(text)) == text


@pytest.mark.parametrize("text", [".a", "a..b", "a[", "a[b]", "a[0]b", "a[print(1)]", "a[[1]]"])
def test_a_malformed_path_is_refused(text):
    with pytest.raises(ValueError, match=re.escape(f"the path {text!r}")):
        paths.parse(text)
