"""Actors whose every step depends on all that came before, for tests of rollbacks."""

import asyncio
import hashlib
import os
import socket
import threading
import time

import numpy as np
import ray

import snapshot

SEEN = []
CALLS = 0
CONNECTION = None


@ray.remote(num_cpus=0)
def slowly(member=None):
    time.sleep(2)
    return ray.get(member.train.remote(7.0)) if member else 7.0


class Member:
    born = 0

    def __init__(self, seed, padding=0):
        self.rng = np.random.default_rng(seed)
        self.weights = np.zeros(8 + padding)
        np.random.seed(seed)

    def train(self, gift=0.0, seconds=0.0):
        time.sleep(seconds)
        Member.born += 1
        self.weights[:8] += self.rng.random(8) + np.random.random() + gift + Member.born
        return float(self.weights[:8].sum())

    def pass_on(self, other, seconds):
        time.sleep(seconds)
        other.train.remote(100.0)

    def pass_on_a_result(self, other):
        other.train.remote(slowly.remote())

    def delegate(self, other):
        slowly.remote(other)

    def ask(self, other):
        return ray.get(other.train.remote())

    def note(self, value):
        SEEN.append(value)

    def connect(self):
        global CONNECTION
        CONNECTION = socket.socket()

    def state(self):
        return self.weights[:8].tolist(), Member.born, list(SEEN)

    def pid(self):
        return os.getpid()

    def crash(self):
        os._exit(1)


Counted = snapshot.actor(num_cpus=0)(Member)
Plain = ray.remote(num_cpus=0)(Member)


@ray.remote(num_cpus=0)
class PlainAsync:
    def __init__(self):
        self.total = 0

    async def add(self, amount, seconds=0.0):
        await asyncio.sleep(seconds)
        self.total += amount
        return self.total

    async def pid(self):
        return os.getpid()


@snapshot.actor(num_cpus=0, transient=["thread"])
class Ticking:
    """A refill would leave the old thread running beside the new one."""

    def __init__(self):
        self.after_restore()

    def after_restore(self):
        self.thread = threading.Thread(target=self.tick, name="ticker", daemon=True)
        self.thread.start()

    def tick(self):
        while True:
            time.sleep(0.05)

    def threads(self):
        return sum(thread.name == "ticker" for thread in threading.enumerate())


@snapshot.actor(num_cpus=0)
class Fragile:
    """Dies once in the hook that is named in a file, and can be restored only in a new process."""

    def __init__(self, trigger, is_picky=False):
        self.trigger, self.total, self.padding = trigger, 0, np.arange(100_000)
        self.picky_pid = os.getpid() if is_picky else None

    def add(self, amount):
        self.total += amount
        return self.total

    def _die_in(self, hook):
        if os.path.exists(path := f"{self.trigger}-{hook}"):
            os.remove(path)
            os._exit(1)

    def __getstate__(self):
        self._die_in("save")
        return vars(self)

    def after_restore(self):
        self._die_in("restore")
        if self.picky_pid == os.getpid():
            raise OSError("the port is in use")


def train(members, number):
    scores = ray.get([member.train.remote(number) for member in members])
    ray.get(members[number % len(members)].train.remote(max(scores) % 1))


def digest(members):
    states = ray.get([member.state.remote() for member in members])
    return hashlib.sha256(repr(states).encode()).hexdigest()


def pids(members):
    return ray.get([member.pid.remote() for member in members])


def once(actions):
    """A function of a step's number that runs that step's action, the first time only."""
    left = dict(actions)
    return lambda number, *args: left.pop(number, lambda *_: None)(*args)
