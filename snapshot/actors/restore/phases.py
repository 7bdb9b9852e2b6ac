"""Runs one phase of a restore in many actors at once, under the deadline."""

from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray.actor import ActorHandle

from snapshot.actors.runtime import control
from snapshot.core import progress
from snapshot.core.catalog import Catalog
from snapshot.core.deadline import Deadline
from snapshot.errors import ROOT, CorruptError, RestoreError, tabulate
from snapshot.ray_compat import (
    actor_handles,
    gcs,
)
from snapshot.storage import Vanished

_TICK_SECONDS = 0.1


def run_phase(
    phase: str,
    calls: Mapping[int, ray.ObjectRef],
    catalog: Catalog,
    handle: Callable[[int], ActorHandle],
    deadline: Deadline,
) -> dict[int, Any]:
    """Each node's result. The first failure ends the wait, and is reported with any beside it."""

    def row(number: int, what: str) -> tuple[str, str, str]:
        node = catalog.nodes[number]
        return node.path or ROOT, node.class_name, what

    waiting = {ref: number for number, ref in calls.items()}
    results: dict[int, Any] = {}
    deadline.touch()
    while waiting:
        failures: dict[int, BaseException] = {}
        for ref in ray.wait(list(waiting), num_returns=len(waiting), timeout=_TICK_SECONDS)[0]:
            deadline.touch()
            number = waiting.pop(ref)
            try:
                results[number] = ray.get(ref)
            except ray.exceptions.RayError as error:
                failures[number] = error
        progress.waiting_for(catalog.nodes[number].path for number in waiting.values())
        for failure in failures.values():
            if isinstance(cause := getattr(failure, "cause", None), CorruptError | Vanished):
                raise cause from None
        if failures:
            rows = tabulate(row(n, control.summary(failure)) for n, failure in failures.items())
            message = f"{_count(len(failures))} failed while {phase}\n{rows}"
            raise RestoreError(message) from next(iter(failures.values()))
        if waiting and deadline.expired:
            running = gcs.running_methods()
            rows = tabulate(row(n, _doing(handle(n), phase, running)) for n in waiting.values())
            who = _count(len(waiting))
            raise RestoreError(f"{who} made no progress for {deadline} while {phase}\n{rows}")
    return results


def _count(actors: int) -> str:
    return "1 actor" if actors == 1 else f"{actors} actors"


def _doing(handle: ActorHandle, phase: str, running: dict[bytes, list[str]]) -> str:
    identity = actor_handles.actor_id(handle)
    if gcs.actor_state(identity) == "PENDING_CREATION":
        return "waiting for resources or its runtime environment, or importing its class"
    methods = [name for name in running.get(identity, ()) if name not in control.OWN_METHODS]
    return f"running {', '.join(methods)}" if methods else phase
