"""A save ends on a slow cluster and under calls from outside, and holds no call back for good."""

import asyncio
import ctypes
import threading
from contextlib import closing, suppress

import numpy as np
import pytest
import ray

import snapshot
from snapshot.actors.channel.connection import Listener
from snapshot.actors.runtime import control
from snapshot.actors.runtime.state import runtime
from snapshot.actors.save import agent, coordinator, holding, safepoints
from snapshot.core.deadline import Deadline
from tests.actors.subjects import Attributes, Box, eventually, get, inside, polling

pytestmark = pytest.mark.usefixtures("cluster")

_boxes = []


@pytest.fixture
def pair(cluster):
    """Two empty actors, shared by the tests since each takes a second to start."""
    _boxes[:] = _boxes or [Box.remote(), Box.remote()]
    for box in _boxes:
        inside(box, lambda self: vars(self).clear())
    return list(_boxes)


@pytest.fixture(scope="module", autouse=True)
def _end_of_pair():
    yield
    _boxes.clear()


@pytest.fixture
def holds_at_once(monkeypatch):
    """As in a save that has already met a call from outside."""
    settling = holding.HoldPolicy.settling
    monkeypatch.setattr(holding.HoldPolicy, "settling", lambda self: (self.begin(), settling(self)))


def poke(boxes):
    return [box.set.remote() for box in boxes]


def bytes_in(folder):
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def full_buffer(seed):
    buffer = snapshot.SharedReplayBuffer(256, {"obs": {"shape": 4096}})
    buffer.add(obs=np.random.default_rng(seed).random((256, 4096)))
    return buffer


def test_idle_actors_that_answer_slowly_are_saved_in_three_calls(pair, path, monkeypatch):
    over = path.with_name("over")

    def slow_down(_):
        def hold_the_gil():
            while not over.exists():
                ctypes.PyDLL(None).usleep(100_000)

        threading.Thread(target=hold_the_gil).start()

    ray.get([box.apply.remote(slow_down) for box in pair])
    sent, send = [], control.send
    monkeypatch.setattr(control, "send", lambda *args: (sent.append(args), send(*args))[1])
    try:
        assert len(snapshot.save(pair, path).actors) == 2
    finally:
        over.touch()
    assert 2 * len(pair) <= len(sent) <= 3 * len(pair)


def test_a_polled_population_with_a_shared_buffer_is_saved(pair, tmp_path):
    buffer, store = full_buffer(0), snapshot.Store(tmp_path)
    ray.get([box.set.remote(buffer=buffer) for box in pair])
    with polling(lambda: poke(pair), 0.005):
        infos = [store.save(pair, timeout=30), store.save_async(pair, timeout=30).result()]
    assert [[actor.guarantee for actor in info.actors] for info in infos] == [["cut"] * 2] * 2
    assert bytes_in(tmp_path) < 1.25 * infos[0].total_bytes


@pytest.mark.parametrize("kind", ["file", "store", "background"])
def test_a_repeated_round_writes_only_what_changed(kind, pair, tmp_path, monkeypatch):
    box, own, held = pair[0], full_buffer(1), full_buffer(2)
    inside(box, lambda self: self.set(weights=np.random.default_rng(0).random(1 << 20), held=held))
    sizes, one_round = [], coordinator._ConsistentCut._round

    def disturbed(cut):
        is_complete = one_round(cut)
        sizes.append(bytes_in(tmp_path))
        if len(sizes) > 4:
            return is_complete
        inside(box, lambda self, count: self.weights.put(-1, count), len(sizes))
        return False

    monkeypatch.setattr(holding.HoldPolicy, "begin", lambda _: None)
    monkeypatch.setattr(coordinator._ConsistentCut, "_round", disturbed)
    if kind == "file":
        info = snapshot.save([box, own], place := tmp_path / "run.snapshot")
    else:
        store = snapshot.Store(place := tmp_path)
        info = store.save([box, own]) if kind == "store" else store.save_async([box, own]).result()
    monkeypatch.undo()

    assert max(*sizes, bytes_in(tmp_path)) < 1.25 * info.total_bytes
    weights = snapshot.load(place, select="[0].weights")
    assert weights[-1] == 4 and np.array_equal(weights, get(box, "weights"))
    for select, old in ("[1]", own), ("[0].held", held):
        new = snapshot.load(place, select=select)
        assert np.array_equal(new.get_all_transitions()["obs"], old.get_all_transitions()["obs"])


@ray.remote(num_cpus=0)
def ask_once_held(other):
    eventually(lambda: ray.get(control.send(other, lambda _: runtime.hold.expected is not None)))
    return ray.get(other.get.remote("value"))


@pytest.mark.usefixtures("holds_at_once")
def test_a_member_may_wait_for_an_outside_task_that_calls_a_holding_member(pair, path):
    waiter, other = pair
    ray.get(other.set.remote(value=7))
    waiter.apply.remote(lambda self: self.set(value=ray.get(ask_once_held.remote(other))))
    snapshot.save(pair, path, timeout=30)
    assert snapshot.load(path, select="[0].value") == 7


class Asking:
    def __init__(self, other):
        self.other = other

    def __getstate__(self):
        return {"other": self.other, "answer": ray.get(self.other.get.remote("value"))}


@pytest.mark.usefixtures("holds_at_once")
def test_a_capture_may_call_a_holding_member(pair, path, monkeypatch):
    monkeypatch.setattr(holding, "_LEAST_STALL_SECONDS", 0.2)
    asker, other = pair
    ray.get(other.set.remote(value=7))
    inside(asker, lambda self: self.set(value=Asking(other)))
    snapshot.save(pair, path, timeout=30)
    assert snapshot.load(path, select="[0].value.answer") == 7


def hold_for(box, listener, silence=safepoints._SILENCE_SECONDS):
    """Have the actor hold calls for a saver that never says a word."""
    listener.handlers["park"] = lambda connection, _: connection.receive()
    ray.get(control.send(box, lambda _: setattr(safepoints, "_SILENCE_SECONDS", silence)))
    ray.get(control.send(box, safepoints.serve_call, None, listener.address))


def test_a_hold_lapses_when_the_saver_falls_silent_or_goes_and_lets_a_cancelled_call_go(pair):
    with closing(Listener(Deadline(60))) as listener:
        hold_for(pair[0], listener, silence=0.5)
        assert inside(pair[0], lambda _: runtime.hold.expected) is None

        hold_for(pair[1], listener, silence=1000)
        cancelled, held = poke([pair[1]] * 2)
        assert not ray.wait([cancelled, held], timeout=0.3)[0]
        ray.cancel(cancelled)
        assert ray.wait([cancelled, held], timeout=60)[0] == [cancelled]
    ray.get(held, timeout=60)
    for box in pair:
        inside(box, lambda _: setattr(safepoints, "_SILENCE_SECONDS", 15.0))


@snapshot.actor(num_cpus=0)
class Log(Attributes):
    async def append(self, number):
        self.numbers.append(number)
        await asyncio.sleep(0)


def test_the_held_calls_of_an_async_actor_begin_in_their_order():
    log = Log.remote(numbers=[])
    with closing(Listener(Deadline(60))) as listener:
        hold_for(log, listener)
        calls = []
        for number in range(20):
            calls.append(log.append.remote(number))
            eventually(
                lambda: (
                    ray.get(control.send(log, lambda _: len(runtime.hold.waiting))) == len(calls)
                )
            )
    ray.get(calls, timeout=60)
    assert get(log, "numbers") == list(range(20))


def test_a_report_that_is_cancelled_forgets_no_unfinished_call(pair, path):
    began, over = path.with_name("began"), path.with_name("over")
    sender, slow = pair

    def report_when_cancelled(_):
        began.touch()
        eventually(ray.get_runtime_context().is_canceled)
        agent.status()

    inside(sender, lambda _: [slow.apply.remote(lambda _: eventually(over.exists))])
    report = control.send(sender, report_when_cancelled)
    eventually(began.exists)
    ray.cancel(report)
    status = ray.get(control.send(sender, lambda _: agent.status()))
    over.touch()
    assert [calls.count for calls in status.unfinished.values()] == [1]


def test_calls_that_cannot_be_held_back_are_named(pair, path, monkeypatch):
    """The actor cannot connect, as behind a firewall, and a call precedes each request."""
    send = control.send

    def after_a_call(handle, function, request, _):
        ray.get(handle.set.remote())
        return send(handle, function, request, None)

    monkeypatch.setattr(control, "send", after_a_call)
    with pytest.raises(snapshot.BusyError, match="kept starting new calls, the latest to set") as e:
        snapshot.save(pair[0], path, timeout=1)
    assert "RAY_SNAPSHOT_PORTS" in str(e.value) and "safepoint" not in str(e.value)
