"""Reporting a value that cannot be saved never raises, however odd the value is."""

import weakref

import Box2D
import pytest

import snapshot
from registry import Registrar
from tests.processes import run_script

registrar = Registrar("tests.reporting")


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")


class RaisesUnprintable:
    def __reduce__(self):
        raise Unprintable


class BreaksOff:
    def __reduce__(self):
        def items():
            yield 1
            raise Unprintable

        return list, (), None, items()


class Unpicklable:
    def __reduce_ex__(self, protocol):
        raise TypeError("cannot pickle it")


class NoModule(Unpicklable):
    __module__ = None


class NumberForModule(Unpicklable):
    __module__ = 3


class AnswersNothing(Unpicklable):
    def __getattribute__(self, name):
        if name == "__reduce_ex__":
            return super().__getattribute__(name)
        raise RuntimeError(name)

    def __repr__(self):
        raise RuntimeError("no text")

    def __eq__(self, other):
        raise RuntimeError("no comparison")

    def __bool__(self):
        raise RuntimeError("no truth")

    __hash__ = object.__hash__


class Holder:
    def __init__(self, value):
        self.value = value


class Dropper(Holder):
    def __getstate__(self):
        return {}


class Unloadable:
    def __getstate__(self):
        return 1

    def __setstate__(self, state):
        raise Unprintable


@registrar.recipe
def make_holder(value):
    return Holder(None)


def pointer():
    """Its type has no `__module__`."""
    return Box2D.b2Vec2().this


ODD = [
    pointer,
    Box2D.b2World,
    Box2D.b2FixtureDef,
    Box2D.b2ContactListener,
    RaisesUnprintable,
    NoModule,
    NumberForModule,
    AnswersNothing,
]


@pytest.mark.parametrize("make", ODD, ids=lambda make: make.__name__)
def test_an_odd_value_is_refused_with_its_path(make, tmp_path):
    graph = {"holder": Holder(make())}
    (problem,) = snapshot.check(graph)
    assert problem.path.startswith("['holder'].value")
    assert "__module__" not in problem.reason
    with pytest.raises(snapshot.UnserializableError, match=r"\['holder'\]\.value"):
        snapshot.save(graph, tmp_path / "s")
    with pytest.raises(snapshot.UnserializableError):
        snapshot.clone(graph)
    assert snapshot.check(make())
    assert snapshot.check(Dropper(make())) == []


@pytest.mark.parametrize("make", [NoModule, NumberForModule, AnswersNothing])
def test_an_odd_key_is_refused(make):
    assert len(snapshot.check({make(): pointer()})) == 2


def test_an_odd_live_value_is_overwritten(tmp_path):
    snapshot.save([Holder([1])], tmp_path / "s")
    for make in ODD:
        live = [Holder(make())]
        assert snapshot.load(tmp_path / "s", into=live)[0].value == [1]


def test_a_dead_proxy_and_an_odd_class_do_not_break_a_check():
    for value in (weakref.proxy(Holder(None)), type(pointer()), NoModule, NumberForModule):
        assert isinstance(snapshot.check([value]), list)


def test_an_unprintable_error_that_breaks_off_the_stream_is_named():
    assert any("Unprintable" in problem.reason for problem in snapshot.check([BreaksOff()]))


def test_a_swig_object_among_a_recipes_arguments_is_refused():
    assert snapshot.check(make_holder(pointer()))


def test_box2d_objects_point_to_resumable_env():
    world = Box2D.b2World()
    problems = snapshot.check({"world": world, "body": world.CreateDynamicBody()})
    assert [problem.path for problem in problems] == ["['world']", "['body']"]
    assert all("snapshot.ResumableEnv" in problem.reason for problem in problems)


def test_an_unprintable_error_at_a_load_has_its_path():
    with pytest.raises(snapshot.RestoreError, match=r"value cannot be rebuilt: Unprintable"):
        snapshot.clone(Holder(Unloadable()))


def test_a_swig_object_in_a_global_is_warned_of(tmp_path):
    source = """
        import Box2D, snapshot

        before, during = Box2D.b2Vec2().this, None

        def make():
            global during
            during = Box2D.b2Vec2().this
            return []

        store = snapshot.Store("store")
        for step in store.steps(store.load_or(make), 2, every=1):
            pass
        print([notice.name for notice in store.list()[-1].warnings])
    """
    assert run_script(tmp_path, source) == "['program-state']\n"
