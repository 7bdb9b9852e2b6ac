"""An actor that Ray restarts comes back from the newest snapshot, or fails loudly."""

import os
import signal

import pytest
import ray

import snapshot
from tests.actors.subjects import Attributes, Box, PlainBox, eventually, get, inside

pytestmark = pytest.mark.usefixtures("cluster")


@snapshot.actor(num_cpus=0, recover=True, transient=["pid"])
class Phoenix(Attributes):
    def after_restore(self):
        self.pid = os.getpid()

    def __getstate__(self):
        """The `ActorClass` inherits this, and has no `value`."""
        return {**vars(self), "value": self.value}


@snapshot.actor(num_cpus=0, recover=True)
class AsyncPhoenix(Attributes):
    async def nothing(self):
        pass


def crash(handle):
    def record():
        return ray._private.state.actors(handle._actor_id.hex())

    pid, restarts = inside(handle, lambda _: os.getpid()), record()["NumRestarts"]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: record()["NumRestarts"] > restarts and record()["State"] != "RESTARTING")

    def reachable():
        try:
            ray.get(handle.__ray_ready__.remote())
        except ray.exceptions.ActorUnavailableError:
            return False
        except ray.exceptions.ActorDiedError:
            pass
        return True

    eventually(reachable)


def test_it_comes_back_from_the_newest_snapshot_with_its_peers_children_and_refs(tmp_path):
    store, peer = snapshot.Store(tmp_path, keep_last=1), Box.remote(value="old")
    handle = Phoenix.remote(value=1, peer=peer, table=[ray.put("table")])
    inside(handle, lambda self: self.set(child=Box.remote(value="child")))
    store.save(handle)
    handle.set.remote(value=2)
    store.save(handle)
    ray.get([handle.set.remote(value=3), peer.set.remote(value="new")])

    crash(handle)

    assert get(handle, "value") == 2
    assert get(handle, "pid") == inside(handle, lambda _: os.getpid())
    assert get(handle, "peer") == peer
    assert inside(handle, lambda self: get(self.peer, "value")) == "new"
    assert inside(handle, lambda self: get(self.child, "value")) == "child"
    assert ray.get(get(handle, "table")[0]) == "table"
    assert len(store.save(handle).actors) == 3


@pytest.mark.parametrize("cls", [Phoenix, AsyncPhoenix], ids=["serial", "async"])
def test_a_restored_actor_comes_back_from_the_snapshot_that_it_was_loaded_from(cls, path):
    snapshot.save(cls.remote(value=1), path)
    handle = snapshot.load(path)
    crash(handle)
    assert get(handle, "value") == 1


def test_with_no_snapshot_its_calls_fail_and_so_does_a_save(path):
    handle = Phoenix.remote(value=1)
    crash(handle)
    with pytest.raises(snapshot.RestoreError, match="no snapshot holds it yet"):
        get(handle, "value")
    with pytest.raises(snapshot.UnserializableError, match="its state is lost"):
        snapshot.save(handle, path)


def test_without_recover_a_restarted_actor_does_not_start_afresh():
    handle = Box.options(max_restarts=1).remote(value=1)
    crash(handle)
    with pytest.raises(snapshot.RestoreError, match="recover=True"):
        get(handle, "value")


def test_a_restored_plain_actor_does_not_restart_empty(path):
    snapshot.save(PlainBox.options(max_restarts=1).remote(value=1), path)
    handle = snapshot.load(path)
    crash(handle)
    with pytest.raises(ray.exceptions.ActorDiedError, match="its state is lost"):
        get(handle, "value")


def test_loading_an_old_snapshot_leaves_the_live_actors_recovery_alone(tmp_path):
    store, handle = snapshot.Store(tmp_path), Phoenix.remote(value=1)
    store.save(handle)
    handle.set.remote(value=2)
    store.save(handle)
    assert get(store.load(0, restore_rng=False), "value") == 1
    crash(handle)
    assert get(handle, "value") == 2
