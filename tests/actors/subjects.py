"""Actors and small checks that several test modules share."""

import time
from contextlib import contextmanager

import ray

import snapshot


class Attributes:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def get(self, name):
        return getattr(self, name)

    def set(self, **attributes):
        vars(self).update(attributes)

    def apply(self, function, *args):
        return function(self, *args)


@snapshot.actor(num_cpus=0)
class Box(Attributes):
    pass


@ray.remote(num_cpus=0)
class PlainBox(Attributes):
    pass


def get(handle, name):
    return ray.get(handle.get.remote(name), timeout=120)


def inside(handle, function, *args):
    return ray.get(handle.apply.remote(function, *args), timeout=120)


def living():
    """The ids of the cluster's actors that are not dead."""
    return {key for key, row in ray._private.state.actors().items() if row["State"] != "DEAD"}


def eventually(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.05)


@contextmanager
def polling(call, seconds=0.1):
    """An actor outside the saved graph runs `call` again and again, and has done so once."""

    def poll(self):
        while not self.stopped:
            call()
            self.polls += 1
            time.sleep(seconds)

    monitor = PlainBox.options(max_concurrency=2).remote(polls=0, stopped=False)
    try:
        loop = monitor.apply.remote(poll)
        eventually(lambda: get(monitor, "polls"))
        yield
        monitor.set.remote(stopped=True)
        ray.get(loop, timeout=120)  # None of its calls has failed, or is still held back.
    finally:
        ray.kill(monitor)
