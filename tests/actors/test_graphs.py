"""Any graph of actors and refs comes back with its shape."""

import asyncio
import os
import random
import socket
import time

import numpy as np
import pytest
import ray

import snapshot
from tests.actors.subjects import Attributes, Box, eventually, get, inside, living

pytestmark = pytest.mark.usefixtures("cluster")


def test_an_actor_held_in_three_places_and_a_cycle_come_back_as_one_each(path):
    shared, other = Box.remote(value=1), Box.remote(value=2)
    shared.set.remote(peer=other)
    other.set.remote(peer=shared, me=other)
    info = snapshot.save({"a": shared, "list": [shared], "method": shared.get}, path)

    back = snapshot.load(path)

    assert [actor.path for actor in info.actors] == ["['a']", "['a'].peer"]
    assert {(a.class_name, a.guarantee) for a in info.actors} == {("Box", "cut")}
    peer = get(back["a"], "peer")
    assert back["a"] == back["list"][0] == get(peer, "peer") != shared
    assert get(peer, "me") == peer != other
    assert (ray.get(back["method"].remote("value")), get(peer, "value")) == (1, 2)
    for handle in (shared, other, peer, back["a"]):
        ray.kill(handle)


def test_large_state_is_written_by_its_actor_and_comes_back_private_and_writable(path):
    box = Box.remote()
    inside(box, lambda self: self.set(weights=np.random.default_rng(0).random(1 << 20)))
    info = snapshot.save(box, path)
    inside(snapshot.load(path), lambda self: self.weights.fill(0))

    assert info.actors[0].total_bytes > 8 << 20
    assert np.array_equal(get(snapshot.load(path), "weights"), get(box, "weights"))


def test_a_ref_held_in_several_places_is_stored_once_and_comes_back_as_one(path):
    table = np.random.default_rng(0).random(1 << 18)
    ref = ray.put(table)
    info = snapshot.save([ref, Box.remote(refs=[ref]), ray.put({"inner": ref})], path)

    again, box, outer = snapshot.load(path)

    assert info.total_bytes < 1.5 * table.nbytes
    assert again == get(box, "refs")[0] == ray.get(outer)["inner"] != ref
    assert np.array_equal(ray.get(again), table)


@ray.remote(num_cpus=0)
def later(function):
    time.sleep(0.3)
    return function()


def test_pending_and_failed_refs_and_refs_to_handles_and_refs(path):
    box = Box.remote(value=5)
    inner = ray.put("deep")
    nested = ray.remote(num_cpus=0)(lambda refs: refs[0]).remote([inner])
    snapshot.save(
        [later.remote(lambda: 7), later.remote(lambda: {}["key"]), ray.put(box), nested], path
    )

    pending, failed, holder, nested = snapshot.load(path)

    assert ray.get(pending) == 7
    with pytest.raises(KeyError, match="key"):
        ray.get(failed)
    assert get(ray.get(holder), "value") == 5
    assert ray.get(ray.get(nested)) == "deep"
    snapshot.save(failed, path)
    with pytest.raises(KeyError, match="key"):
        ray.get(snapshot.load(path))


def test_the_ref_of_a_call_to_a_dead_actor_fails_again(path):
    box = Box.remote()
    snapshot.save(box.apply.remote(lambda _: os._exit(1)), path)
    with pytest.raises(ray.exceptions.ActorDiedError):
        ray.get(snapshot.load(path))


def draw(_=None):
    return random.random(), np.random.random()


def test_each_process_goes_on_with_its_own_generators_and_a_save_draws_nothing(path):
    def seed(_, number):
        random.seed(number)
        np.random.seed(number)

    box = Box.remote()
    seed(None, 1), inside(box, seed, 2)
    expected = draw(), inside(box, draw)
    seed(None, 1), inside(box, seed, 2)
    snapshot.save(box, path)
    assert (draw(), inside(box, draw)) == expected

    back = snapshot.load(path)
    assert (draw(), inside(back, draw)) == expected

    seed(None, 3)
    own = draw()
    seed(None, 3)
    back = snapshot.load(path, restore_rng=False)
    assert (draw(), inside(back, draw)) == (own, expected[1])


@snapshot.actor(num_cpus=0, transient=["cache"])
class Hooked(Attributes):
    def __init__(self, child=None):
        self.child, self.built, self.cache = child, os.getpid(), socket.socket()
        self.callback = self.get

    def after_restore(self):
        assert self.cache is None
        self.cache = 1 + get(self.child, "cache") if self.child else 1


def test_hooks_run_after_those_of_the_actors_they_call_and_constructors_do_not(path):
    top = Hooked.remote(Hooked.remote(Hooked.remote()))
    snapshot.save(top, path)
    back = snapshot.load(path)
    assert get(back, "cache") == 3
    assert get(back, "built") == get(top, "built")
    assert inside(back, lambda self: self.callback.__self__ is self)


@snapshot.actor(num_cpus=0, transient=["ready"])
class AsyncHooked(Attributes, list):
    def append(self, value):
        super().append(2 * value)

    def extend(self, values):
        for value in values:
            self.append(value)

    async def after_restore(self):
        await asyncio.sleep(0)
        self.ready = True


def test_an_async_hook_is_awaited_and_an_actors_own_append_is_not_called(path):
    hooked = AsyncHooked.remote()
    ray.get(hooked.append.remote(1))
    snapshot.save(hooked, path)
    back = snapshot.load(path)
    assert get(back, "ready") is True
    assert inside(back, list) == [2]


def test_an_actor_class_is_saved_by_name(path):
    snapshot.save([Box, Box.remote(maker=Box), later], path)
    cls, box, function = snapshot.load(path)
    assert cls is Box
    assert function is later
    assert inside(box, lambda self: get(self.maker.remote(value=3), "value")) == 3


def test_every_offender_is_listed_through_actors_and_the_earlier_file_stays(path):
    child = Box.remote()
    parent = Box.remote(child=child)
    snapshot.save({"parent": parent}, path)
    before = path.read_bytes()
    inside(child, lambda self: self.set(feed=(n for n in range(3))))
    inside(parent, lambda self: self.set(conn=socket.socket()))
    with socket.socket() as own:
        graph = {"parent": parent, "own": own}
        with pytest.raises(snapshot.UnserializableError) as caught:
            snapshot.save(graph, path)
        checked = snapshot.check(graph)

    expected = {"['own']", "['parent'].conn", "['parent'].child.feed"}
    assert {p.path for p in caught.value.problems} == {p.path for p in checked} == expected
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_save_keeps_no_actor_alive_even_when_its_error_is_kept(path):
    before = living()
    box = Box.remote(child=Box.remote())
    snapshot.save(box, path)
    back = snapshot.load(path)
    inside(box, lambda self: self.set(conn=socket.socket()))
    holder = [box]
    with pytest.raises(snapshot.UnserializableError) as caught:
        snapshot.save(holder, path)
    holder.clear()
    del box, back
    eventually(lambda: living() <= before)
    assert caught.value.problems


def test_an_actor_can_save_others_but_not_itself(path):
    saver = Box.remote(child=Box.remote(value=4))
    inside(saver, lambda self: snapshot.save(self.child, path))
    assert get(snapshot.load(path), "value") == 4
    with pytest.raises(snapshot.UnserializableError, match="the actor that is saving"):
        inside(saver, lambda _: snapshot.save(ray.get_runtime_context().current_actor, path))


def test_handles_that_kept_no_actor_alive_keep_none_after_a_load(path):
    def adopt(self):
        self.me = ray.get_runtime_context().current_actor
        self.child = Box.remote(parent=self.me)

    parent = Box.remote()
    inside(parent, adopt)
    snapshot.save(parent, path)
    before = living()
    back = snapshot.load(path)
    assert inside(back, lambda self: get(self.child, "parent") == self.me)
    snapshot.save(back, path)
    del back
    eventually(lambda: living() <= before)

    snapshot.save(get(parent, "child"), path)  # Now the weak handle is all that holds the parent.
    child = snapshot.load(path)
    assert get(get(child, "parent"), "child") == child
    ray.kill(child)


def test_a_ref_whose_value_is_lost_is_refused(path):
    owner = Box.remote()
    refs = inside(owner, lambda _: [ray.put(np.zeros(1 << 18))])
    ray.kill(owner)

    def lost():
        return [problem.reason for problem in snapshot.check(refs)]

    eventually(lost)
    assert lost() == ["its value is lost or out of reach (OwnerDiedError)"]
