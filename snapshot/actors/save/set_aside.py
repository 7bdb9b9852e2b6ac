"""The actors that a saved object holds, even if its save leaves them out on purpose.

The handles of those are transient, or inside what a recipe or an adapter covers.
"""

import time
from collections.abc import Set
from contextlib import suppress

from ray.actor import ActorHandle

from registry.attributes import every_attribute
from registry.declarations import declaration_of
from snapshot.core.holdings import Holdings
from snapshot.ray_compat import actor_handles

PAUSE_FACTOR = 100
"""Searching takes at most one part in this many of a run's time."""
_MOST_IN_ROOT, _MOST_IN_ACTOR, _MOST_IN_TRANSIENT = 200_000, 20_000, 1000


def held_by(root: object, actors: Set[bytes]) -> set[bytes]:
    """Those of `actors` that `root` leads to in memory; all, if it is too large to tell."""
    if not actors:
        return set()
    holdings = Holdings(root, _MOST_IN_ROOT, (ActorHandle,))
    return _ids(holdings).intersection(actors) if holdings.is_complete else set(actors)


def _ids(holdings: Holdings) -> set[bytes]:
    return set(map(actor_handles.actor_id, holdings.found()))


class _OwnActor:
    """What the instance of this process's actor held when it was last searched."""

    def __init__(self) -> None:
        self._held: set[bytes] = set()
        self._due = 0.0

    def holds(self, instance: object) -> frozenset[bytes]:
        """Its own transient attributes are looked into each time."""
        with suppress(Exception):
            if (began := time.monotonic()) >= self._due:
                self._held = _ids(Holdings(instance, _MOST_IN_ACTOR, (ActorHandle,)))
                self._due = began + PAUSE_FACTOR * (time.monotonic() - began)
            elif names := declaration_of(type(instance)).transient:
                values = list(map(every_attribute(instance).get, names))
                self._held |= _ids(Holdings(values, _MOST_IN_TRANSIENT, (ActorHandle,)))
        return frozenset(self._held)


own_actor = _OwnActor()
