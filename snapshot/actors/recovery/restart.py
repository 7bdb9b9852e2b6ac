"""`recover=True`: an actor that Ray has restarted refills itself, before it serves a call."""

import asyncio
import time
from typing import Any

import ray

from snapshot.actors.recovery import records
from snapshot.actors.restore.coordinator import Restore
from snapshot.core.deadline import DEFAULT_TIMEOUT
from snapshot.errors import RestoreError
from snapshot.pipeline.source import LoadOptions, Source
from snapshot.ray_compat import (
    actor_handles,
    gcs,
    object_refs,
    pickling,
    this_worker,
)

_PUBLISHING_SECONDS = 5.0
_hooks: list[asyncio.Future[Any]] = []
"""An event loop keeps its tasks only weakly."""


def recover(instance: Any) -> None:
    """Restore the actor's own node. Actors that it held and that died with it come back too."""
    try:
        _recover(instance)
    except FileNotFoundError:
        # A background save has just replaced the snapshot, and is about to say so.
        time.sleep(_PUBLISHING_SECONDS)
        _recover(instance)


def _recover(instance: Any) -> None:
    identity = this_worker.own_actor_id() or b""
    record = records.find(identity)
    if record is None:
        raise RestoreError("no snapshot holds it yet")
    own = next((n for n, (each, _) in record.actors.items() if each == identity))
    source = Source.of(record.locator.path, record.locator.open())
    built = {n: gcs.placement_group(group) for n, group in record.groups.items()}
    for number, (each, loan) in record.actors.items():
        if gcs.actor_state(each) != "DEAD":
            built[number] = actor_handles.borrow_handle(loan)
    for number, lent in record.shared.items():
        built[number] = ray.get(object_refs.borrow_ref(lent), timeout=DEFAULT_TIMEOUT)
    code = pickling.loads_keeping_classes(record.code)
    code.bindings[own] = code.bindings[own].arrived()
    options = LoadOptions(map_location=record.map_location)
    decoded = Restore(source, options, code, own, built).run(into=instance)
    for awaitable in decoded.run_hooks():
        _finish(awaitable)
    decoded.restore_generators()


def _finish(awaitable: Any) -> None:
    """A constructor cannot await. On the actor's loop, the hook is first in line instead."""
    if asyncio._get_running_loop() is None:
        asyncio.run(awaitable)
    else:
        _hooks.append(asyncio.ensure_future(awaitable))
