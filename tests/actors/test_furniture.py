"""Plain actors, and Ray's own options and utilities."""

import asyncio
import os
import threading
import time

import pytest
import ray
from ray.util import ActorPool
from ray.util import scheduling_strategies as strategies
from ray.util.queue import Queue

import snapshot
from tests.actors.subjects import Attributes, Box, PlainBox, eventually, get, inside
from tests.runs.subjects import Plain as PlainMember

pytestmark = pytest.mark.usefixtures("cluster")

both_kinds = pytest.mark.parametrize("cls", [Box, PlainBox], ids=["registered", "plain"])


@ray.remote(num_cpus=0)
class PlainAsync(Attributes):
    async def wait(self):
        await asyncio.sleep(1000)

    def __getstate__(self):
        return {**vars(self), "on_loop": asyncio._get_running_loop() is not None}


def test_plain_actors_are_saved_under_the_guarantee_that_holds_for_each(path):
    actors = [
        PlainBox.remote(value=0),
        PlainAsync.remote(value=1),
        PlainBox.options(max_concurrency=3).remote(value=2),
        ray.remote(Attributes).options(num_cpus=0).remote(value=3),
    ]
    actors[1].wait.remote()
    expected = ["between-calls", "between-awaits", "unguarded", "between-calls"]
    assert [actor.guarantee for actor in snapshot.save(actors, path).actors] == expected
    ray.kill(actors[1])

    back = snapshot.load(path)

    assert [get(handle, "value") for handle in back] == [0, 1, 2, 3]
    assert get(back[1], "on_loop")
    assert [actor.guarantee for actor in snapshot.save(back, path).actors] == expected


@both_kinds
def test_names_lifetimes_resources_and_environments_come_back(cls, path):
    options = {
        "name": "keeper",
        "namespace": "furniture",
        "lifetime": "detached",
        "num_cpus": 0.25,
        "max_concurrency": 2,
        "runtime_env": {"env_vars": {"COLOUR": "green"}},
    }
    handle = cls.options(**options).remote()
    info = snapshot.save(handle, path)
    ray.kill(handle)
    assert info.actors[0].options == options

    back = snapshot.load(path)
    try:
        assert ray.get_actor("keeper", "furniture") == back
        assert inside(back, lambda _: os.environ["COLOUR"]) == "green"
        assert snapshot.save(back, path).actors[0].options == options
        assert ray._private.state.actors(back._actor_id.hex())["IsDetached"]
    finally:
        ray.kill(back)


@both_kinds
def test_a_placement_group_is_made_again_around_its_actors(cls, path):
    group = ray.util.placement_group([{"CPU": 0.25}, {"CPU": 0.5}], strategy="SPREAD")
    strategy = strategies.PlacementGroupSchedulingStrategy(group, 1)
    handle = cls.options(num_cpus=0.5, scheduling_strategy=strategy).remote()
    info = snapshot.save([handle, group], path)
    ray.util.remove_placement_group(group)

    back, again = snapshot.load(path)
    try:
        assert again.id != group.id
        assert again.bundle_specs == group.bundle_specs
        assert inside(back, lambda _: ray.util.get_current_placement_group()) == again
        assert info.actors[0].options["scheduling_strategy"]["bundle"] == 1
        assert snapshot.save([back, again], path).actors[0].options == info.actors[0].options
    finally:
        ray.util.remove_placement_group(again)


def test_label_and_node_strategies_come_back(path):
    node = ray.get_runtime_context().get_node_id()
    chosen = [
        strategies.NodeLabelSchedulingStrategy({"colour": strategies.NotIn("red")}),
        strategies.NodeAffinitySchedulingStrategy(node, soft=False),
    ]
    first = snapshot.save([Box.options(scheduling_strategy=s).remote() for s in chosen], path)
    second = snapshot.save(snapshot.load(path), path)
    assert [a.options for a in second.actors] == [a.options for a in first.actors]
    assert first.actors[1].options["scheduling_strategy"] == {"node_id": node, "soft": False}


@snapshot.actor(num_cpus=0, concurrency_groups={"io": 1})
class Grouped(Attributes):
    def block(self):
        self.released.wait()

    @ray.method(concurrency_group="io")
    def release(self):
        self.released.set()


def test_concurrency_groups_come_back(path):
    handle = Grouped.remote()
    inside(handle, lambda self: self.set(released=threading.Event()))
    snapshot.save(handle, path)
    back = snapshot.load(path)
    blocked = back.block.remote()
    back.release.remote()
    assert ray.get(blocked, timeout=60) is None


def test_a_queue_keeps_its_items_and_a_pool_its_work(path):
    queue = Queue(maxsize=5, actor_options={"num_cpus": 0})
    queue.put("first"), queue.put("second")
    pool = ActorPool([Box.remote(value=10)])
    for number in range(3):
        pool.submit(lambda box, n: box.apply.remote(lambda self: self.value + n), number)
    snapshot.save([queue, pool], path)

    queue, pool = snapshot.load(path)

    assert [queue.get(), queue.get(), queue.empty()] == ["first", "second", True]
    assert [pool.get_next(timeout=60) for _ in range(3)] == [10, 11, 12]


def test_a_named_actor_can_be_loaded_as_soon_as_the_old_one_is_dropped(path):
    handle = Box.options(name="relay", get_if_exists=True).remote(value=1)
    snapshot.save(handle, path)
    del handle
    eventually(lambda: "relay" not in ray.util.list_named_actors())
    back = snapshot.load(path)
    assert Box.options(name="relay", get_if_exists=True).remote(value=2) == back
    assert get(back, "value") == 1


class Hungry(Attributes):
    pass


@ray.remote(num_cpus=0, num_gpus=1, max_restarts=3)
class PlainHungry(Attributes):
    pass


def test_options_that_were_overridden_to_nothing_stay_so(path):
    registered = snapshot.actor(Hungry, num_cpus=0, num_gpus=1, name="hungry")
    actors = [
        registered.options(num_gpus=None, name=None).remote(),
        PlainHungry.options(num_gpus=0, max_restarts=0).remote(),
    ]
    snapshot.save(actors, path)
    for actor in snapshot.save(snapshot.load(path), path).actors:
        assert not any(map(actor.options.get, ["num_gpus", "name", "max_restarts"]))


def test_a_plain_actor_keeps_its_rarer_options_and_a_call_that_the_save_could_overtake(tmp_path):
    @ray.remote(num_cpus=0)
    def late():
        time.sleep(1)
        return 5.0

    options = {
        "allow_out_of_order_execution": True,
        "max_pending_calls": 7,
        "enable_task_events": False,
        "label_selector": {"zone": "nowhere"},
        "fallback_strategy": [{"label_selector": {"zone": "!in(there)"}}],
    }
    actor = PlainMember.options(**options).remote(0)
    ray.get(actor.state.remote())
    actor.train.remote(late.remote())
    (saved,) = snapshot.save(actor, tmp_path / "s").actors
    assert saved.options.items() >= options.items() and saved.guarantee == "between-calls"
    loaded = snapshot.load(tmp_path / "s")
    weights = ray.get(loaded.state.remote())[0]
    assert weights == ray.get(actor.state.remote())[0] and weights[0] > 5
    assert snapshot.save(loaded, tmp_path / "s").actors[0].options.items() >= options.items()
