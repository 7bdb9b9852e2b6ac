"""`unreached-actors`: this job has live actors that a loop's snapshot does not reach."""

import gc
import time
import weakref
from collections import Counter
from contextlib import suppress

from ray.actor import ActorHandle

from snapshot.actors.save.set_aside import PAUSE_FACTOR, held_by
from snapshot.core.notices import UNREACHED_ACTORS
from snapshot.errors import Notice
from snapshot.pipeline.captured import Captured
from snapshot.ray_compat import actor_handles, live_actors, this_worker, worker_process
from snapshot.ray_compat.live_actors import LiveActor

_PAUSE_SECONDS = 5.0
"""The least time between two searches, and so the time that a dying actor has to end."""
_REASON = (
    "not in the snapshot, so a resume will not bring back their state: keep their handles in "
    "what is saved, or end them before the save"
)
_searches: "weakref.WeakSet[ActorSearch]" = weakref.WeakSet()
"""An actor that another store of this process saves is not left out."""


class ActorSearch:
    """One run's search. It keeps ids, and no handle."""

    def __init__(self) -> None:
        self._covered: frozenset[bytes] = frozenset()
        self._held: set[bytes] = set()
        self._suspects: set[bytes] = set()
        self._found: list[LiveActor] = []
        self._due = 0.0
        _searches.add(self)

    def notices(self, obj: object, captured: Captured) -> list[Notice]:
        """One for each class. Between searches, what the last one found."""
        self._covered = captured.actor_ids | captured.set_aside
        if this_worker.connection_id() is None:
            return []
        if (began := time.monotonic()) >= self._due:
            with suppress(Exception):
                self._found = self._search(obj)
            now = time.monotonic()
            self._due = now + max(_PAUSE_SECONDS, PAUSE_FACTOR * (now - began))
        counts = Counter(a.class_name for a in self._found if a.identity not in self._covered)
        return [
            Notice(name, f"{count} live actor{'s' * (count > 1)}", _REASON, UNREACHED_ACTORS)
            for name, count in sorted(counts.items())
        ]

    def _search(self, obj: object) -> list[LiveActor]:
        live = {actor.identity: actor for actor in live_actors.of_this_job()}
        covered = {this_worker.own_actor_id()}.union(*(each._covered for each in _searches))
        others = {key for key, actor in live.items() if key not in covered and _is_users(actor)}
        self._held = (self._held & others) | held_by(obj, others - self._held)
        others -= self._held
        if not others:
            self._suspects = set()
            return []
        here = _with_a_handle_here()
        # A dropped handle may lie in a cycle, and that in a loaded list which another cycle holds.
        for _ in range(2):
            if (others - self._suspects) & here:
                gc.collect()
                here = _with_a_handle_here()
        if worker_process.is_worker():  # The rest of the job is other loops' concern.
            others &= here
        # An actor that a left-out one has started shares its fate.
        left_out = live.keys() - covered
        others = {key for key in others if key in here or live[key].parent not in left_out}
        # Without a handle here, one that is seen for the first time may be on its way out.
        sure = {k for k in others if k in here or k in self._suspects or live[k].is_detached}
        self._suspects = others
        return [live[key] for key in sure]


def _with_a_handle_here() -> set[bytes]:
    handles = (each for each in gc.get_referrers(ActorHandle) if type(each) is ActorHandle)
    return {actor_handles.actor_id(each) for each in handles if not actor_handles.is_weak(each)}


def _is_users(actor: LiveActor) -> bool:
    is_rays = actor.module.startswith("ray.") and actor.module != "ray.util.queue"
    return not (actor.is_internal or is_rays)
