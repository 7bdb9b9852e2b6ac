import collections
import copy
import functools
import pickle
import threading
from dataclasses import dataclass, field

import cloudpickle
import pytest

import snapshot
from snapshot.codec import freeze
from tests.codec.trips import loaded, stored, trip
from tests.registry.test_adapters import Exact, Family
from tests.registry.test_recipes import Owner, make_policy_class, make_trainer

COPIES = {
    "snapshot": trip,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "pickle 2": lambda value: pickle.loads(pickle.dumps(value, 2)),
    "cloudpickle": lambda value: pickle.loads(cloudpickle.dumps(value)),
    "deepcopy": copy.deepcopy,
}


@pytest.fixture(params=COPIES)
def again(request):
    return COPIES[request.param]


def unsavable():
    return (n for n in range(3))


@snapshot.serializable(transient=["feed", "__secret", "slow"])
class Base:
    def __init__(self, **attributes):
        self.feed = self.__secret = unsavable()
        vars(self).update(attributes)

    def after_restore(self):
        assert self.feed is None and self.__secret is None
        self.feed = "reopened"
        self.restores = getattr(self, "restores", 0) + 1

    @functools.cached_property
    def slow(self):
        return "computed"


@snapshot.serializable(transient=["more"])
class Derived(Base):
    def __getstate__(self):
        return {**super().__getstate__(), "packed": True}

    def __setstate__(self, state):
        super().__setstate__(state)
        self.unpacked = getattr(self, "unpacked", 0) + state["packed"]


class Undecorated(Base):
    def __getstate__(self):
        state = super().__getstate__()
        del state["dropped"]
        return state

    def __setstate__(self, state):
        super().__setstate__(state)
        self.dropped = "set"


@snapshot.serializable
class Tupled:
    def __getstate__(self):
        return 1, self.trainer

    def __setstate__(self, state):
        self.number, self.trainer = state


@snapshot.serializable(transient=["feed"])
class Slotted:
    __slots__ = ("feed", "unset", "value")


@snapshot.serializable(transient=["feed"])
@dataclass(frozen=True, slots=True)
class Outside:
    value: object
    feed: object = field(default_factory=unsavable)


@dataclass(frozen=True, slots=True)
@snapshot.serializable(transient=["feed"])
class Inside:
    value: object
    feed: object = field(default_factory=unsavable)


@snapshot.serializable(transient=["feed"])
class Table(dict):
    pass


@snapshot.serializable(version=3)
class Newer:
    @staticmethod
    def migrate_state(state, version):
        return {"size": state["n"], "came_from": version}


@snapshot.serializable(version=2)
class Unprepared:
    pass


def test_transient_attributes_are_left_out_and_the_live_object_is_not_changed(again):
    base = Base(value=1)
    assert base.slow == "computed"
    before = dict(vars(base))
    twin = again(base)
    assert (twin.value, twin.feed, twin.restores, twin.slow) == (1, "reopened", 1, "computed")
    assert vars(base) == before


def test_it_composes_with_inheritance_and_own_methods(again):
    derived = again(Derived(more=unsavable()))
    assert (derived.more, derived.unpacked, derived.restores) == (None, 1, 1)
    plain = again(Undecorated(dropped=unsavable()))
    assert (plain.dropped, plain.restores) == ("set", 1)
    tupled = Tupled()
    tupled.trainer = make_trainer("config")
    assert again(tupled).trainer.kept == "config"


@pytest.mark.parametrize("cls", [Outside, Inside])
def test_frozen_dataclasses_with_slots(again, cls):
    twin = again(cls(make_trainer(2)))
    assert (twin.value.kept, twin.feed) == (2, None)


def test_slots_and_container_subclasses(again):
    slotted, table = Slotted(), Table(a=1)
    slotted.value, slotted.feed, table.feed = make_trainer(2), unsavable(), unsavable()
    slotted, table = again([slotted, table])
    assert (slotted.value.kept, slotted.feed, hasattr(slotted, "unset")) == (2, None, False)
    assert (table, table.feed) == ({"a": 1}, None)


def test_members_with_rules_are_found_at_any_depth_and_stay_shared(again):
    trainer, cls, plain, numbers = make_trainer([1]), make_policy_class(4), Owner(), [1]
    trainer.steps = 3
    plain.parts = {"policy": cls(), "lock": (threading.Lock(), numbers), "ring": Family()}
    plain.parts["ring"].value = plain
    first = Base(trainers=[trainer], plain=plain, cls=cls, exact=Exact(trainer))
    first.me = first
    first, second, numbers = again([first, Base(trainer=trainer, plain=plain), numbers])
    assert first.trainers[0] is second.trainer is first.exact.value is not trainer
    assert second.trainer.steps == 3 and first.me is first
    assert first.plain is second.plain is first.plain.parts["ring"].value
    assert type(first.plain.parts["policy"]) is first.cls and first.cls.size == 4
    assert first.plain.parts["lock"][1] is numbers


def test_a_shallow_copy_shares_its_members():
    base = Base(trainers=[make_trainer(1)])
    assert copy.copy(base).trainers is base.trainers


def test_hooks_wait_until_a_cycle_is_whole():
    @snapshot.serializable
    class Member:
        def after_restore(self):
            self.order = [*getattr(self.other, "order", []), self.name + self.other.name]

    outer, inner = Member(), Member()
    outer.name, outer.other, inner.name, inner.other = "o", inner, "i", outer
    assert trip(outer).order == ["io", "oi"]


def test_in_place_references_to_the_object_lead_to_the_new_instance():
    source, target = Base(), Base.__new__(Base)
    source.callback = functools.partial(getattr, source)
    freeze(source, in_place=True).thaw(into=target)
    assert target.callback.args == (target,) and target.restores == 1


@pytest.mark.parametrize(
    ("base", "args"),
    [
        (dict, [{"a": 1}]),
        (collections.OrderedDict, [{"b": 1, "a": 2}]),
        (collections.defaultdict, [int, {"a": 1}]),
        (list, [[1, 2]]),
        (set, [{1}]),
        (collections.deque, [[1, 2], 2]),
    ],
)
def test_in_place_a_container_is_refilled_past_its_own_methods(base, args):
    own = ("__setitem__", "__iter__", "items", "append", "extend", "add", "update", "clear")
    cls = type("Guarded", (base,), dict.fromkeys(own))
    source, target = cls.__new__(cls), cls()
    if base is collections.OrderedDict:
        for key, value in args[0].items():
            base.__setitem__(source, key, value)
    else:
        base.__init__(source, *args)
    source.me = source
    frozen = freeze(source, in_place=True)
    for _ in range(2):  # Empty, as an actor is, and then full, as the target of a copy is.
        frozen.thaw(into=target)
        assert list(base.__iter__(target)) == list(base(*args)) and target.me is target
        assert base is not dict or target == source
        for setting in ("maxlen", "default_factory"):
            assert getattr(target, setting, None) == getattr(source, setting, None)


@snapshot.serializable(transient=["feed"])
class Dotted(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


def test_a_dict_that_is_its_own_attributes_stays_so():
    source = Dotted(update=1, feed=(n for n in range(3)))
    source.me = source
    frozen = freeze(source, in_place=True)
    empty, full = Dotted.__new__(Dotted), Dotted(stale=1)
    for each in (loaded(*stored(source)), frozen.thaw(into=empty), frozen.thaw(into=full)):
        assert vars(each) is each is each["me"]
        assert (sorted(each), each.update, each["feed"]) == (["feed", "me", "update"], 1, None)


def test_a_class_that_was_not_decorated_had_version_1():
    old = Owner()
    old.n = 5
    name = "tests.registry.test_recipes:Owner"
    assert vars(loaded(*stored(old), renames={name: Newer})) == {"size": 5, "came_from": 1}
    with pytest.raises(snapshot.RestoreError, match="version 1, now 2: add migrate_state"):
        loaded(*stored(old), renames={name: Unprepared})


def test_versions_hold_under_plain_pickle_too():
    newer, older = Newer.__new__(Newer), Unprepared()
    older.n = 1
    newer.__setstate__(older.__getstate__())
    assert vars(newer) == {"size": 1, "came_from": 2}
    with pytest.raises(snapshot.RestoreError, match=r"version 3, but .* older version 2"):
        older.__setstate__(newer.__getstate__())


def test_a_held_lock_is_refused_under_pickle_too():
    with (lock := threading.Lock()), pytest.raises(snapshot.UnserializableError, match="held"):
        pickle.dumps(Base(lock=lock))


def test_it_can_be_called_on_a_class_and_checks_its_arguments():
    class Foreign:
        pass

    assert (
        snapshot.serializable(Foreign, transient="feed")
        is snapshot.serializable(Foreign)
        is Foreign
    )
    with pytest.raises(TypeError, match="by keyword"):
        snapshot.serializable(["feed"])
    with pytest.raises(TypeError, match="version must be an int"):
        snapshot.serializable(version="2")(Foreign)
