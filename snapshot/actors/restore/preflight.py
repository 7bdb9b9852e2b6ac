"""Checks that a cluster has the names and the resources for a restore, before it starts.

Ray itself never refuses an actor that does not fit: it lets it wait forever.
"""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import Any

from snapshot.actors.restore import node_labels
from snapshot.core.amounts import first_few
from snapshot.core.deadline import Deadline
from snapshot.core.log import log
from snapshot.errors import ROOT, RestoreError, tabulate
from snapshot.ray_compat import (
    actor_handles,
    gcs,
)

Resources = Mapping[str, float]

_GRACE_SECONDS = 5.0
"""Actors that were just dropped or killed hold their names and resources a moment longer."""
_POLL_SECONDS = 0.1
_ROUNDING = 1e-6
_ADVICE = "Add nodes, or ask for less with actor_options=, select= or map_location=."


@dataclass(frozen=True)
class ResourceRequest:
    """What one actor or placement group needs."""

    path: str
    options: Mapping[str, Any]
    bundles: list[Resources]
    is_group: bool = False


def check(requests: list[ResourceRequest], deadline: Deadline, is_rollback: bool) -> None:
    """A rollback waits, up to its deadline, for a node to take the place of one that has died."""
    for attempt in count():
        try:
            check_names(requests, deadline)
            check_labels(requests)
            wait_for_resources(requests, deadline)
            return
        except RestoreError as error:
            if not is_rollback or deadline.expired:
                raise
            if not attempt:
                log.warning("the rollback waits for up to %s, since %s", deadline, error)
            time.sleep(_POLL_SECONDS)


def check_names(requests: list[ResourceRequest], deadline: Deadline) -> None:
    named = [request for request in requests if request.options.get("name")]
    uses = Counter((c.is_group, c.options["name"], c.options.get("namespace")) for c in named)
    if twice := [name for (_, name, _), times in uses.items() if times > 1]:
        raise RestoreError(f"actor_options= gives the name {twice[0]!r} to more than one actor")
    grace = Deadline(min(_GRACE_SECONDS / 2, deadline.seconds))
    while taken := [request for request in named if _is_taken(request)]:
        if grace.expired:
            rows = tabulate(
                (request.path or ROOT, repr(request.options["name"])) for request in taken
            )
            raise RestoreError(
                f"these names are already taken in this cluster\n{rows}\n"
                "End what holds them, or give actors other names with actor_options=."
            )
        time.sleep(_POLL_SECONDS)


def _is_taken(request: ResourceRequest) -> bool:
    try:
        if request.is_group:
            gcs.named_placement_group(request.options["name"])
        else:
            holder = gcs.named_actor(request.options["name"], request.options.get("namespace"))
            if gcs.actor_state(actor_handles.actor_id(holder)) == "DEAD":
                gcs.kill(holder)  # One that has crashed keeps its name for as long as its handle.
    except ValueError:
        return False
    return True


def check_labels(requests: list[ResourceRequest]) -> None:
    """On a cluster that can grow, a node with the labels may yet come."""
    wishes = [
        (request, wish)
        for request in requests
        if (wish := list(node_labels.conditions(request.options)))
    ]
    if not wishes or gcs.autoscaler_limits():
        return
    nodes = [node["Labels"] for node in gcs.nodes() if node["Alive"]]
    rows = [
        (request.path or ROOT, ", ".join(map(str, wish)))
        for request, wish in wishes
        if not any(all(condition.holds(node) for condition in wish) for node in nodes)
    ]
    if rows:
        raise RestoreError(
            f"no node has the labels that are asked for\n{tabulate(rows)}\n{_ADVICE}"
        )


def wait_for_resources(
    requests: list[ResourceRequest], deadline: Deadline, advice: str = _ADVICE
) -> None:
    """Fail at once, unless the resources may yet come free or the cluster may grow."""
    if not any(request.bundles for request in requests) or not (
        short := _shortages(requests, _free())
    ):
        return
    totals = [node["Resources"] for node in gcs.nodes() if node["Alive"]]
    patience = Deadline(min(_GRACE_SECONDS, deadline.seconds))
    with ExitStack() as cleanup:
        if _can_grow(requests, totals):
            log.warning("waiting for the cluster to grow\n%s", tabulate(short))
            # An autoscaler adds nodes only for demand that it can see.
            demand = gcs.create_placement_group(
                bundles=[dict(b) for c in requests for b in c.bundles]
            )
            cleanup.callback(gcs.remove_placement_group, demand)
            while not deadline.expired:
                if demand.wait(min(1.0, deadline.seconds)):
                    return
            raise RestoreError(f"the cluster did not grow within {deadline}\n{tabulate(short)}")
        hopeless = _shortages(requests, totals)
        while short and not hopeless and not patience.expired:
            time.sleep(_POLL_SECONDS)
            short = _shortages(requests, _free())
    if short:
        raise RestoreError(f"the cluster has too few resources\n{tabulate(short)}\n{advice}")


def fit_now(requests: list[ResourceRequest]) -> bool:
    return not any(request.bundles for request in requests) or not _shortages(requests, _free())


def check_in_place_of(
    requests: list[ResourceRequest], ending: list[ResourceRequest], deadline: Deadline
) -> None:
    """Fail, before those actors are ended, if even their names and resources would not do."""
    names = {request.options.get("name") for request in ending}
    check_names([each for each in requests if each.options.get("name") not in names], deadline)
    check_labels(requests)
    freed = [bundle for request in ending for bundle in request.bundles]
    short = _shortages(requests, [_sum([*_free(), *freed])])
    if short and not gcs.autoscaler_limits():
        raise RestoreError(f"the cluster has too few resources\n{tabulate(short)}\n{_ADVICE}")


def _free() -> list[Resources]:
    return list(gcs.free_resources_by_node().values())


def _sum(bundles: Iterable[Resources]) -> Counter[str]:
    total: Counter[str] = Counter()
    for bundle in bundles:
        total.update(bundle)
    return total


def _can_grow(requests: list[ResourceRequest], nodes: list[Resources]) -> bool:
    limits = gcs.autoscaler_limits() or {}
    present, needed = _sum(nodes), _sum(bundle for c in requests for bundle in c.bundles)
    most = {name: max(limits.get(name, 0), present[name]) for name in needed}
    fits = all(needed[name] <= most[name] or name == "memory" for name in needed)
    return fits and any(most[name] > present[name] for name in needed)


def _shortages(
    requests: list[ResourceRequest], nodes: list[Resources]
) -> list[tuple[str, str, str]]:
    """Rows of what, needed against available, and who. Never one for claims that could fit."""
    available, needed = _sum(nodes), _sum(bundle for c in requests for bundle in c.bundles)
    rows = [
        (
            name,
            f"{amount:g} needed, {available[name]:g} available",
            _paths(c for c in requests if any(name in bundle for bundle in c.bundles)),
        )
        for name, amount in needed.items()
        if amount > available[name] + _ROUNDING
    ]
    if rows:
        return rows
    shapes: dict[tuple[tuple[str, float], ...], list[ResourceRequest]] = {}
    for request in requests:
        for bundle in request.bundles:
            shapes.setdefault(tuple(sorted(bundle.items())), []).append(request)
        if request.options.get("strategy") == "STRICT_SPREAD" and len(request.bundles) > len(nodes):
            counts = f"{len(request.bundles)} needed, {len(nodes)} available"
            rows.append(("nodes", counts, _paths([request])))
    for shape, holders in shapes.items():
        places = sum(
            math.floor(min(node.get(name, 0) / amount for name, amount in shape) + _ROUNDING)
            for node in nodes
        )
        if places < len(holders):
            what = " and ".join(f"{amount:g} {name}" for name, amount in shape) + " on one node"
            rows.append((what, f"{len(holders)} needed, {places} available", _paths(holders)))
    return rows


def _paths(requests: Iterable[ResourceRequest]) -> str:
    paths = dict.fromkeys(request.path or ROOT for request in requests)
    return f"for {first_few(paths, 3)}"
