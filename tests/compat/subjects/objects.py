"""One class for each way in which an instance is written."""

import collections
import dataclasses
import enum

import snapshot

NOTHING = object()

Point = collections.namedtuple("Point", ["x", "y"])


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __call__(self):
        return "called"

    def names(self):
        return sorted(vars(self))


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    rate: float
    layers: list


class Peer:
    def __init__(self, name):
        self.name, self.peers = name, set()

    def __hash__(self):
        return hash(self.name)


class Tally(collections.defaultdict):
    pass


class Window(collections.deque):
    pass


class Failure(Exception):
    def __init__(self, code):
        super().__init__(f"code {code}")
        self.code = code


@snapshot.serializable(transient=["scratch"])
class Holder(Plain):
    def after_restore(self):
        self.restored = True


@snapshot.serializable(version=2)
class Versioned(Plain):
    @staticmethod
    def migrate_state(state, version):
        return {"migrated_from": version}


@snapshot.serializable
class Slotted:
    __slots__ = ("lock", "number")


@snapshot.serializable
class History(list):
    pass


class Envelope:
    """Takes the state of a `Holder` for its own, as it is given to pickle."""

    def __init__(self, holder):
        self.holder = holder

    def __getstate__(self):
        return self.holder.__getstate__()

    def __setstate__(self, state):
        self.holder = Holder.__new__(Holder)
        self.holder.__setstate__(state)
