"""The placement group that the saver itself runs in, as a trial of Tune does.

Whoever starts the loader has made it a group too. The actors belong there, not in a second one.
"""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import ray

from snapshot.actors.options import group_of
from snapshot.core.catalog import Node
from snapshot.core.deadline import Deadline
from snapshot.ray_compat import actor_creation, gcs

_MARK = "is_callers"
_GRACE_SECONDS = 2.0
"""Actors that were just dropped hold their resources a moment longer."""


def mark(group_id: str) -> dict[str, Any]:
    """The `settings` of a placement group's node."""
    own = ray.util.get_current_placement_group()
    return {_MARK: True} if own is not None and own.id.hex() == group_id else {}


def choose(
    nodes: Sequence[Node],
    groups: Collection[int],
    actors: Collection[Mapping[str, Any]],
    takes_over: bool,
) -> dict[int, Any]:
    """The caller's group under the number of the saver's, if the actors fit there.

    Args:
        actors: The options of each actor.
        takes_over: The actors replace any that the caller has, so their resources count as free.
    """
    number = next((each for each in groups if nodes[each].settings.get(_MARK)), None)
    if number is None or (own := ray.util.get_current_placement_group()) is None:
        return {}
    members = [options for options in actors if group_of(options) == number]
    fits = all(_has_a_bundle(options, own.bundle_specs) for options in members)
    return {number: own} if fits and (takes_over or _has_room(own.id.hex(), members)) else {}


def _has_a_bundle(options: Mapping[str, Any], bundles: list[dict[str, float]]) -> bool:
    index, needs = options["scheduling_strategy"]["bundle"], _needs(options)
    return any(
        all(amount <= bundle.get(name, 0) for name, amount in needs.items())
        for bundle in (bundles if index < 0 else bundles[index : index + 1])
    )


def _has_room(group_id: str, members: list[Mapping[str, Any]]) -> bool:
    needed, grace = sum(map(_needs, members), Counter[str]()), Deadline(_GRACE_SECONDS)
    while True:
        free = sum(map(Counter, gcs.free_resources_by_node().values()), Counter[str]())
        if all(amount <= free[f"{name}_group_{group_id}"] for name, amount in needed.items()):
            return True
        if grace.expired:
            return False
        time.sleep(0.1)


def _needs(options: Mapping[str, Any]) -> Counter[str]:
    return Counter(actor_creation.resources_of(dict(options)))
