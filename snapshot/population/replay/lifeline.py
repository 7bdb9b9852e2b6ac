"""Keeps a buffer's memory alive while a pickle of it is on its way through Ray.

In `Worker.remote(SharedReplayBuffer(...))` the sender drops the buffer long before the actor
starts. So its pickles carry an otherwise useless ObjectRef, and the sender holds the memory until
Ray says that no copy of that ref is left anywhere.

A buffer also works without Ray, so nothing here imports it before a cluster is up.
"""

import sys
from typing import Any

_held: dict[bytes, object] = {}


def current_node() -> str | None:
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().get_node_id() if ray and ray.is_initialized() else None


def ray_is_pickling() -> bool:
    """Whether refs pickled now are counted. In any other pickle they would be held for good."""
    if current_node() is None:
        return False
    from snapshot.ray_compat import (
        pickling,
    )

    return pickling.is_pickling_in_band()


class Lifeline:
    """Holds the ref too, since Ray starts to count a pickled one only once the call is sent."""

    def __init__(self, value: object) -> None:
        self._value = value
        self._refs: dict[bytes, Any] = {}

    def ref(self) -> Any:
        """An ObjectRef that keeps the value alive in this process."""
        from snapshot.ray_compat import (
            ref_scope,
            this_worker,
        )

        worker_id = this_worker.own_worker_id()
        # A ref means nothing after `ray.shutdown()`, and the process then gets a new id.
        if worker_id not in self._refs:
            # Ray stores bytes without pickling, so this does not disturb the pickle under way.
            ref = sys.modules["ray"].put(b"")
            _held[ref.binary()] = self._value
            ref_scope.when_out_of_scope(ref, self, _held.pop)
            self._refs.setdefault(worker_id, ref)
        return self._refs[worker_id]
