"""Actors that loop forever stop for a cut, and go on whatever becomes of it."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import ray

import snapshot
from tests.actors.subjects import Attributes, Box, eventually, get, inside
from tests.processes import environment

pytestmark = pytest.mark.usefixtures("cluster")


@snapshot.actor(num_cpus=0)
class Counter(Attributes):
    def add(self):
        self.count += 1


class Worker(Attributes):
    def __init__(self, counter):
        self.counter, self.sent, self.table = counter, 0, [ray.put("table")]
        self.weights = np.arange(1 << 15)

    def step(self):
        self.sent += 1
        return self.counter.add.remote()

    def run(self):
        while True:
            ray.get(self.step())
            time.sleep(0.002)
            snapshot.safepoint()


@snapshot.actor(num_cpus=0)
class Serial(Worker):
    pass


@snapshot.actor(num_cpus=0, max_concurrency=3)
class Threaded(Worker):
    pass


@snapshot.actor(num_cpus=0)
class Background(Worker):
    def run(self):
        threading.Thread(target=Worker.run, args=(self,), daemon=True).start()


@snapshot.actor(num_cpus=0)
class Awaiting(Worker):
    async def run(self):
        await asyncio.gather(self.loop(), self.loop())

    async def loop(self):
        while True:
            await self.step()
            await asyncio.sleep(0.002)
            await snapshot.safepoint()


@snapshot.actor(num_cpus=0)
class NotAwaiting(Worker):
    async def run(self):
        while True:
            await self.step()
            await asyncio.sleep(0.002)
            snapshot.safepoint()


@pytest.fixture
def ending():
    """A list of actors to kill after the test: one that loops never goes out of scope."""
    handles = []
    yield handles
    for handle in handles:
        ray.kill(handle)


def advances(counter):
    before = get(counter, "count")
    eventually(lambda: get(counter, "count") > before + 5)


def test_free_running_actors_of_each_kind_are_saved_consistently_and_go_on(path, ending):
    counter = Counter.remote(count=0)
    ending += [cls.remote(counter) for cls in (Serial, Threaded, Background, Awaiting, NotAwaiting)]
    ray.get([worker.get.remote("sent") for worker in ending])
    for worker in ending:
        worker.run.remote()
    for _ in range(5):
        advances(counter)
        info = snapshot.save(ending, path)
    advances(counter)

    workers = snapshot.load(path)

    assert [actor.guarantee for actor in info.actors] == ["safepoint"] * 5 + ["cut"]
    assert sum(get(w, "sent") for w in workers) == get(get(workers[0], "counter"), "count") > 0
    assert ray.get(get(workers[0], "table")[0]) == "table"
    assert np.array_equal(get(workers[0], "weights"), np.arange(1 << 15))


@snapshot.actor(num_cpus=0)
class Tray(Attributes):
    def put(self):
        self.items += 1

    async def take(self, count):
        while self.items < count:
            await asyncio.sleep(0.005)
        self.items -= count


@snapshot.actor(num_cpus=0)
class Looper(Attributes):
    def run(self, step):
        while True:
            step(self)
            self.steps += 1
            snapshot.safepoint()


def test_a_consumer_that_waits_on_a_parked_producer_does_not_deadlock(path, ending):
    tray = Tray.remote(items=0)
    producer, consumer = ending[:] = [Looper.remote(tray=tray, steps=0) for _ in range(2)]
    ray.get([producer.get.remote("steps"), consumer.get.remote("steps")])
    producer.run.remote(lambda self: (ray.get(self.tray.put.remote()), time.sleep(0.01)))
    consumer.run.remote(lambda self: ray.get(self.tray.take.remote(20)))
    eventually(lambda: get(tray, "items") > 0)
    snapshot.save([producer, consumer, tray], path)
    producer, consumer, tray = snapshot.load(path)
    assert get(producer, "steps") == 20 * get(consumer, "steps") + get(tray, "items")


def test_the_ref_of_the_looping_call_is_refused_and_the_actor_goes_on(path, ending):
    counter = Counter.remote(count=0)
    ending.append(Serial.remote(counter))
    loop = ending[0].run.remote()
    with pytest.raises(snapshot.UnserializableError, match=r"\['loop'\] .*call that loops"):
        snapshot.save({"worker": ending[0], "loop": loop}, path)
    with pytest.raises(snapshot.UnserializableError, match=r"jobs\[0\] .*call that loops"):
        snapshot.save([ending[0], Box.remote(jobs=[loop])], path)
    advances(counter)


def test_actors_go_on_when_the_saver_gives_up(path, ending):
    counter, stuck = Counter.remote(count=0), Box.remote()
    ending += [Serial.remote(counter), stuck]
    ending[0].run.remote()
    advances(counter)
    inside(stuck, lambda _: None)
    stuck.apply.remote(lambda _: time.sleep(1000))
    with pytest.raises(snapshot.BusyError, match=r"\[1\] +Box +.*apply") as caught:
        snapshot.save(ending, path, timeout=2)
    assert "Serial" not in str(caught.value)
    advances(counter)


SAVER = """
import sys, time, ray, snapshot

class Slow:
    def __reduce__(self):
        if "snapshot.actors.save.coordinator" in sys.modules:
            print("parked", flush=True)
            time.sleep(1000)
        return Slow, ()

ray.init(address=sys.argv[1], namespace="safepoint", log_to_driver=False)
slow = ray.put(Slow())
snapshot.save([ray.get_actor("worker"), slow], sys.argv[2])
"""


def test_actors_go_on_when_the_saver_is_killed(path, ending):
    counter = Counter.remote(count=0)
    ending.append(Serial.options(name="worker", namespace="safepoint").remote(counter))
    starter = Box.remote(worker=ending[0])
    inside(starter, lambda self: [self.worker.run.remote()])
    advances(counter)
    address = ray.get_runtime_context().gcs_address
    command = [sys.executable, "-c", SAVER, address, str(path)]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as saver:
        try:
            assert saver.stdout.readline() == "parked\n"
            held = get(counter, "count")
            time.sleep(0.3)
            assert get(counter, "count") == held
        finally:
            os.kill(saver.pid, signal.SIGKILL)
    advances(counter)


def test_outside_an_actor_it_does_nothing():
    async def loop():
        await snapshot.safepoint()
        return "passed"

    snapshot.safepoint()
    assert asyncio.run(loop()) == "passed"


@snapshot.actor(num_cpus=0, transient=["task"])
class Starter(Attributes):
    async def start(self):
        self.task = asyncio.create_task(self.beat())
        self.sent += 1
        await asyncio.sleep(1.5)
        self.arrived += 1

    async def beat(self):
        while True:
            await asyncio.sleep(0.01)
            await snapshot.safepoint()


def test_a_call_that_starts_a_loop_and_works_on_is_waited_for(path, ending):
    ending.append(Starter.remote(sent=0, arrived=0))
    get(ending[0], "sent")
    ending[0].start.remote()
    assert snapshot.save(ending[0], path).actors[0].guarantee == "safepoint"
    assert inside(snapshot.load(path), lambda self: (self.sent, self.arrived)) == (1, 1)
