"""Tells when no copy of an `ObjectRef` is left anywhere in the cluster."""

import functools
import threading
import time
import weakref
from collections.abc import Callable

import ray

from snapshot.ray_compat import probe, this_worker

worker = probe.module("ray._private.worker")

_POLL_SECONDS = 0.5
_watched: dict[bytes, tuple[weakref.ref[object], Callable[[bytes], object]]] = {}


def when_out_of_scope(
    ref: ray.ObjectRef, holder: object, callback: Callable[[bytes], object]
) -> None:
    """Call back with the id of a ref that this process made, and that `holder` keeps for life."""
    core = worker.global_worker.core_worker
    if hasattr(core, "add_object_out_of_scope_callback"):  # Not in Ray 2.55.
        core.add_object_out_of_scope_callback(ref, callback)
    else:
        poll_for(ref, holder, callback)


def poll_for(ref: ray.ObjectRef, holder: object, callback: Callable[[bytes], object]) -> None:
    """The same, a little later, for a Ray that does not call back."""
    _watched[ref.binary()] = weakref.ref(holder), callback
    _start_polling()


@functools.cache
def _start_polling() -> None:
    threading.Thread(target=_poll, name="snapshot-ref-scope", daemon=True).start()


def _poll() -> None:
    """The owner's table has a row for a ref while any process, call or object holds a copy."""
    while True:
        time.sleep(_POLL_SECONDS)
        # The table can be long, so it is read only for refs that have lost their holder.
        if dropped := [key for key, (holder, _) in _watched.copy().items() if holder() is None]:
            with this_worker.connection() as cluster:
                this = worker.global_worker
                rows = this.core_worker.get_all_reference_counts() if cluster else ()
            for key in dropped:
                if key.hex().encode() not in rows and (watch := _watched.pop(key, None)):
                    watch[1](key)
