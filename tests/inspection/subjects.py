"""Classes for the tests to save, importable in actors and in other processes."""

import collections
import enum
import threading

import numpy as np

import snapshot
from registry import Registrar

registrar = Registrar("tests.inspection")


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("weights",)

    def __init__(self, weights):
        self.weights = weights


class Role(enum.Enum):
    MAIN = 1
    EXPLOITER = 2


Transition = collections.namedtuple("Transition", "obs action")


@snapshot.serializable(transient=["cache"])
class Cached:
    def __init__(self, weights):
        self.weights, self.cache = weights, "stale"

    def after_restore(self):
        self.cache = "rebuilt"


class Trainer:
    def __init__(self, config):
        self.config, self.weights, self.lock = config, np.zeros(4), threading.Lock()


@registrar.recipe(
    get_state=lambda trainer: {"weights": trainer.weights},
    set_state=lambda trainer, state: vars(trainer).update(state),
)
def make_trainer(config):
    return Trainer(config)


class Foreign:
    def __init__(self, table):
        self.table = table


registrar.adapter(
    Foreign, get_state=lambda obj: {"table": obj.table}, rebuild=lambda state: Foreign(**state)
)


@snapshot.actor(num_cpus=0)
class Solver:
    def __init__(self, seed, peer=None):
        self.weights = np.random.default_rng(seed).standard_normal(100)
        self.peer = peer
        self.helper = Box(owner=self, table=np.arange(3))

    def get(self, name):
        return getattr(self, name)
