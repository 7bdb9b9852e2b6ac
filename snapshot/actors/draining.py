"""Notices when a node that holds part of a run is about to be taken away."""

from collections.abc import Iterable

import ray

from snapshot.ray_compat import gcs, live_actors, this_worker


def newly_draining(known: set[str], members: Iterable[bytes]) -> list[str]:
    """The addresses of those that hold this process, an actor of this job or one of `members`.

    `known` gains every draining node, so that each is reported once.
    """
    if this_worker.connection_id() is None or not (new := gcs.draining_nodes() - known):
        return []
    known |= new
    in_use = {ray.get_runtime_context().get_node_id()}
    in_use |= {actor.node for actor in live_actors.of_this_job() if not actor.is_internal}
    in_use |= set(map(gcs.node_of, members))
    return [node["NodeManagerAddress"] for node in ray.nodes() if node["NodeID"] in new & in_use]
