"""`recover=True`: an actor that Ray has restarted refills itself, before it serves a call."""

import asyncio
import time
from typing import Any

import ray

from snapshot import codec
from snapshot.actors.recovery import records
from snapshot.actors.restore import process_groups
from snapshot.actors.restore.coordinator import Restore
from snapshot.actors.runtime.state import runtime
from snapshot.core.deadline import DEFAULT_TIMEOUT
from snapshot.errors import RestoreError
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import process
from snapshot.program.restoring import Destination
from snapshot.ray_compat import (
    actor_handles,
    gcs,
    object_refs,
    this_worker,
)

_PUBLISHING_SECONDS = 5.0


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
    source = LoadSource.of(record.locator.path, record.locator.open())
    built = {n: gcs.placement_group(group) for n, group in record.groups.items()}
    for number, (each, loan) in record.actors.items():
        if gcs.actor_state(each) != "DEAD":
            built[number] = actor_handles.borrow_handle(loan)
    for number, lent in record.shared.items():
        built[number] = ray.get(object_refs.borrow_ref(lent), timeout=DEFAULT_TIMEOUT)
    arrival = process.enter_actor(instance, source.catalog.nodes[own].settings, record.map_location)
    process_groups.join_alone(source.catalog.nodes[own].settings, DEFAULT_TIMEOUT)
    code = record.code.unpack()
    code.bindings[own] = code.bindings[own].arrived()
    options = LoadOptions(map_location=record.map_location)
    with codec.undo_on_failure():
        destination = Destination(runtime.baseline)
        decoded = Restore(source, options, code, own, built, destination).run(into=instance)
        with codec.awaited_by_caller() as hooks:
            decoded.finish()
    # Hooks that have yet to run may set the variables that are missing.
    process.report(
        destination.notices
        + process.merged(source.catalog, {own: arrival.known if hooks else arrival.notices()})
    )
    # A constructor cannot await. On the actor's loop, the hooks are first in line instead.
    runtime.hook_tasks += map(asyncio.ensure_future, hooks)
