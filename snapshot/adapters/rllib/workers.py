"""Moves the state of RLlib's own actors, its env runners and learners, to and from their group.

They are plain Ray actors, which only their group knows how to start.
"""

from collections.abc import Mapping
from typing import Any

import ray

import registry
from snapshot import codec
from snapshot.actors import transfer
from snapshot.actors.restore import preflight
from snapshot.core.deadline import TIMEOUT, Deadline
from snapshot.errors import RestoreError, SnapshotError


def capture(actors: Mapping[int, Any], noun: str) -> dict[int, codec.Frozen]:
    """The attributes and global generators of each actor, once its earlier calls are done."""
    try:
        states = transfer.get_states(_named(actors, noun))
    except ray.exceptions.RayActorError as error:
        raise registry.Refusal(
            f"one {noun} has died, and its state with it: call train(), which replaces it, and "
            f"save again ({error})"
        ) from error
    return dict(zip(actors, states.values(), strict=True))


def fill(actors: Mapping[int, Any], states: Mapping[int, codec.Frozen], noun: str) -> None:
    """The inverse of `capture`."""
    try:
        transfer.set_states(_named(actors, noun), _named(states, noun))
    except (SnapshotError, ray.exceptions.RayError) as error:
        raise RestoreError(f"an RLlib {noun} could not be restored: {error}") from error


def check_room(count: int, each: Mapping[str, float], noun: str) -> None:
    """Fail unless `count` actors fit."""
    if not ray.is_initialized():
        ray.init()  # As RLlib does when it builds an algorithm.
    if ray.util.get_current_placement_group() is not None:
        return  # RLlib draws on the group's bundles, which the cluster counts as taken.
    if bundle := {name: amount for name, amount in each.items() if amount}:
        request = preflight.ResourceRequest(f"{count} RLlib {noun}s", {}, [bundle] * count)
        advice = 'Add nodes, or ask for less with a dict such as actor_options={"num_cpus": 0}.'
        preflight.wait_for_resources([request], Deadline(TIMEOUT.get()), advice)


def _named(by_number: Mapping[int, Any], noun: str) -> dict[str, Any]:
    return {f"{noun} {number}": value for number, value in by_number.items()}
