"""One class for each way in which an actor is written."""

import random

import ray

import snapshot
from tests.compat.subjects.rules import registrar


@ray.remote(num_cpus=0)
def double(value):
    return 2 * value


def triple(value):
    return 3 * value


class Open:
    def set(self, **attributes):
        vars(self).update(attributes)

    def apply(self, function):
        return function(self)


@snapshot.actor(num_cpus=0, transient=["scratch"], version=3, recover=True)
class Member(Open):
    def __init__(self):
        random.seed(1)
        self.count, self.scratch = 5, "not saved"
        self.own_class, self.callback = type(self), self.add

    def add(self, amount):
        self.count += amount
        return self.count

    def after_restore(self):
        self.restored = True


@snapshot.actor(num_cpus=0)
class Table(Open, dict):
    pass


class Gauge(Open):
    def set_level(self, level):
        self.level = level


registrar.adapter(
    Gauge,
    get_state=lambda gauge: gauge.level,
    allocate=object.__new__,
    set_state=Gauge.set_level,
    subclasses=True,
)
