"""`@snapshot.actor` stands in place of `@ray.remote`."""

import dataclasses
import random
import time

import pytest
import ray

import snapshot
from tests.actors.subjects import Attributes, Box, eventually, get, living

pytestmark = pytest.mark.usefixtures("cluster")


@snapshot.actor
class Everything:
    def __init__(self, start, *, step=1):
        self.count, self.step = start, step

    @ray.method(num_returns=2)
    def pair(self):
        return self.count, self.step

    @ray.method(num_returns=0)
    def add(self, amount):
        self.count += amount

    def stream(self, stop):
        yield from (number for number in range(stop))

    @staticmethod
    def double(value):
        return 2 * value

    @classmethod
    def name(cls):
        return cls.__name__

    def __len__(self):
        return self.count

    def size(self):
        return len(self)


def test_every_kind_of_method_works_as_in_ray(path):
    slow = ray.remote(num_cpus=0)(lambda: time.sleep(0.5) or 10)
    handle = Everything.remote(ray.put(5), step=2)
    assert handle.add.remote(slow.remote()) is None
    snapshot.save(handle, path)
    for each in (handle, snapshot.load(path)):
        assert ray.get(each.pair.remote()) == [15, 2]
        assert [ray.get(ref) for ref in each.stream.remote(3)] == [0, 1, 2]
        assert ray.get([each.double.remote(4), each.name.remote()]) == [8, "Everything"]
        assert ray.get([each.__len__.remote(), each.size.remote()]) == [15, 15]
    with pytest.raises(snapshot.UnserializableError, match="stream of results"):
        snapshot.save(handle.stream.remote(1), path)


def test_wrong_calls_fail_at_once():
    with pytest.raises(TypeError, match="start"):
        Everything.remote()
    with pytest.raises(TypeError, match="takes a class"):
        snapshot.actor(len)
    with pytest.raises(ValueError, match="Invalid option keyword num_cpu "):
        snapshot.actor(num_cpu=1)(Attributes)


def test_a_class_of_another_package_is_left_unchanged(path):
    before = dict(vars(random.Random))
    handle = snapshot.actor(random.Random, num_cpus=0).remote(1)
    handle.seed.remote(2)
    info = snapshot.save([handle, random.Random(2)], path)
    assert info.actors[0].guarantee == "cut"
    handle, local = snapshot.load(path)
    assert type(local) is random.Random
    drawn = ray.get(handle.randrange.remote(10**9)), local.randrange(10**9)
    assert set(drawn) == {random.Random(2).randrange(10**9)}
    assert dict(vars(random.Random)) == before


def make_class(value):
    @snapshot.actor(num_cpus=0)
    class Local:
        def value(self):
            return value

    return Local


def test_local_classes_are_found_unless_two_share_a_name(path):
    first = make_class(1).remote()
    snapshot.save(first, path)
    assert ray.get(snapshot.load(path).value.remote()) == 1
    with pytest.raises(snapshot.UnserializableError, match="another actor class has this name"):
        make_class(2)
        snapshot.save(first, path)


def test_a_plain_actor_of_a_local_class_that_was_made_again_is_a_warning(path):
    def make(config):
        @ray.remote(num_cpus=0)
        class Local:
            def rate(self):
                return config["rate"]

        return Local

    first, same = make({"rate": 1}).remote(), make({"rate": 1})
    assert snapshot.check([first, same]) == []
    newer = make({"rate": 2})
    with pytest.warns(snapshot.SnapshotWarning, match="a newer class of this name"):
        snapshot.save([first, newer], path)


class Member(Attributes):
    pass


def test_actor_classes_of_one_class_are_not_taken_for_each_other(path):
    full, plain = snapshot.actor(Member, num_cpus=0), ray.remote(num_cpus=0)(Member)
    big = snapshot.actor(Member, num_cpus=1)
    light = snapshot.actor(Member, num_cpus=0, transient=["replay"])
    snapshot.save([[cls.remote(replay=1) for cls in (full, plain, light)], full, big, light], path)
    handles, *held = snapshot.load(path)
    assert held == [full, big, light]
    for handle in handles:
        handle.set.remote(replay=2)
    info = snapshot.save(handles, path)
    assert [actor.guarantee for actor in info.actors] == ["cut", "between-calls", "cut"]
    assert [get(handle, "replay") for handle in snapshot.load(path)] == [2, 2, None]


def test_among_edited_actor_classes_the_nearest_is_taken_and_a_tie_is_an_error(path, monkeypatch):
    def define():
        monkeypatch.setitem(globals(), "Edited", type("Edited", (), {"__module__": __name__}))
        return globals()["Edited"]

    snapshot.save(snapshot.actor(define(), transient=["a"]), path)
    today = define()
    only = snapshot.actor(today, transient=["b"])
    assert snapshot.load(path) is only
    snapshot.actor(today, transient=["c"])
    with pytest.raises(snapshot.RestoreError, match=r"saved with transient=\['a'\].*\['b'\]"):
        snapshot.load(path)
    assert snapshot.load(path, renames={f"{__name__}:Edited": only}) is only
    nearer = snapshot.actor(today, transient=["a", "b"])
    snapshot.actor(today, transient=["d"])
    assert snapshot.load(path) is nearer
    next_version = snapshot.actor(today, version=2)
    assert snapshot.load(path) is next_version

    plain = ray.remote(define())
    snapshot.save(plain, path)
    upgraded = snapshot.actor(plain)
    assert snapshot.load(path) is upgraded


def test_tracking_a_call_does_not_pin_its_result():
    before = living()
    parent = Box.remote()
    get(parent, "__class__")
    own = living()
    child = ray.get(parent.apply.remote(lambda _: Box.remote(value=1)))
    assert get(child, "value") == 1
    del child
    eventually(lambda: living() - before <= own)


@dataclasses.dataclass
class Record:
    values: list

    def show(self):
        return repr(self).partition("(")[2], self.count(1)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.values, name)


@pytest.mark.parametrize("decorate", [snapshot.actor, ray.remote], ids=["registered", "plain"])
def test_a_repr_and_a_getattr_that_need_the_state_do_not_stop_a_restore(decorate, path):
    snapshot.save(decorate(Record).remote([1, 1]), path)
    assert ray.get(snapshot.load(path).show.remote()) == ("values=[1, 1])", 2)
