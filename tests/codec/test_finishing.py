"""What ends every decode: hooks, the undoing of a failure, and the interpreter as it was."""

import asyncio
import gc
import os
import pickle
from multiprocessing.shared_memory import SharedMemory

import pytest
import ray

import snapshot
from registry import Registrar


@snapshot.serializable(transient=["conn"])
class Member:
    async def after_restore(self):
        await asyncio.sleep(0)
        self.conn = "open"


@snapshot.serializable
class Holder:
    def __init__(self):
        self.member = Member()

    def after_restore(self):
        self.seen = self.member.conn


def loaded(obj, path):
    snapshot.save(obj, path)
    return snapshot.load(path)


def copied(obj, path):
    snapshot.copy_state(obj, target := Holder())
    return target


WAYS = {
    "load": loaded,
    "clone": lambda obj, _: snapshot.clone(obj),
    "copy_state": copied,
    "pickle": lambda obj, _: pickle.loads(pickle.dumps(obj)),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_async_hook_ends_before_its_holders_begins(way, tmp_path):
    async def on_a_loop():
        return WAYS[way](Holder(), tmp_path / "file")

    assert WAYS[way](Holder(), tmp_path / "file").seen == "open"
    assert asyncio.run(on_a_loop()).seen == "open"


class Stuck:
    async def after_restore(self):
        await asyncio.Event().wait()


def test_a_hook_that_waits_for_the_callers_blocked_loop_meets_the_deadline():
    async def on_a_loop():
        snapshot.clone(snapshot.serializable(Stuck)(), timeout=0.1)

    with pytest.raises(snapshot.RestoreError, match="async after_restore did not end"):
        asyncio.run(on_a_loop())


class Server:
    async def after_restore(self):
        await asyncio.sleep(0)
        self.loop = id(asyncio.get_running_loop())

    async def ran_on_its_own_loop(self):
        return vars(self).pop("loop") == id(asyncio.get_running_loop())


@pytest.mark.parametrize("decorator", [snapshot.actor, ray.remote])
def test_an_async_actors_hook_runs_on_its_loop(cluster, decorator):
    source = decorator(num_cpus=0)(Server).remote()
    target = snapshot.clone(source)
    assert ray.get(target.ran_on_its_own_loop.remote())
    snapshot.copy_state(source, target)
    assert ray.get(target.ran_on_its_own_loop.remote())


@snapshot.serializable
class Failing:
    names = ()

    def __init__(self, segment):
        self.segment = segment

    def after_restore(self):
        Failing.names += (self.segment.name,)
        raise ValueError("no")


@pytest.mark.parametrize("select", [None, "[0]"])
def test_a_failed_load_leaves_no_shared_memory(tmp_path, select):
    segment = SharedMemory(create=True, size=1 << 20)
    snapshot.save([Failing(segment)], tmp_path / "file")  # With Ray imported, it is a node.
    segment.unlink()
    with pytest.raises(snapshot.RestoreError, match="after_restore raised ValueError"):
        snapshot.load(tmp_path / "file", select=select)
    with pytest.raises(FileNotFoundError):
        SharedMemory(Failing.names[-1])


class Forks:
    """Its adapter forks, as that of a vector environment does."""


def collector_in_a_child(_):
    if (child := os.fork()) == 0:
        os._exit(gc.isenabled())
    return bool(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


Registrar("finishing").adapter(
    Forks, get_state=collector_in_a_child, rebuild=lambda saved: (saved, collector_in_a_child(None))
)


@pytest.mark.parametrize("enabled", [True, False])
def test_a_child_forked_by_a_rule_has_the_users_collector(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        assert (*snapshot.clone(Forks()), gc.isenabled()) == (enabled,) * 3
    finally:
        gc.enable()
