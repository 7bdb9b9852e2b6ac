"""Notices when a node that holds part of a run is about to be taken away."""

from collections.abc import Iterable

import ray

from snapshot.core.deadline import limit
from snapshot.errors import BusyError
from snapshot.ray_compat import gcs, live_actors, this_worker

_GCS_SECONDS = 1.0


def newly_draining(known: set[str], members: Iterable[bytes]) -> list[str]:
    """The addresses of those that hold this process, an actor of this job or one of `members`.

    `known` gains every draining node, so that each is reported once. While the cluster's head node
    does not answer, there are none.
    """
    try:
        with limit(_GCS_SECONDS):
            return _newly_draining(known, members)
    except BusyError:
        return []


def _newly_draining(known: set[str], members: Iterable[bytes]) -> list[str]:
    if this_worker.connection_id() is None or not (new := gcs.draining_nodes() - known):
        return []
    in_use = {ray.get_runtime_context().get_node_id()}
    in_use |= {actor.node for actor in live_actors.of_this_job() if not actor.is_internal}
    in_use |= set(map(gcs.node_of, members))
    nodes = gcs.nodes()
    known |= new
    return [node["NodeManagerAddress"] for node in nodes if node["NodeID"] in new & in_use]
