"""The actors that a trial has started itself, as against those that it shares with others."""

import gc

import ray
from ray.actor import ActorHandle

from snapshot.actors.restore.coordinator import end_actors
from snapshot.core.catalog import Kind
from snapshot.errors import Problem, UnserializableError
from snapshot.pipeline.captured import Captured
from snapshot.ray_compat import actor_handles, live_actors, this_worker

_SHARED = (
    "this trial did not start it, and a load would set it back or copy it for one trial alone: "
    "list it in transient=, or keep its handle out of the saved state"
)


def refuse_shared(captured: Captured) -> None:
    if not captured.actor_ids or (own := _own_id()) is None:
        return
    parents = {actor.identity: actor.parent for actor in live_actors.of_this_job()}

    def is_own(identity: bytes | None) -> bool:
        return identity is not None and (identity == own or is_own(parents.get(identity)))

    nodes = captured.catalog.nodes
    problems = [
        Problem(nodes[number].path, actor_handles.class_name_of(handle), _SHARED)
        for number, handle in captured.live_nodes.items()
        if nodes[number].kind is Kind.ACTOR and not is_own(actor_handles.actor_id(handle))
    ]
    if problems:
        raise UnserializableError(problems)


def end_all() -> None:
    """Dropping their handles would not do: a cycle or a global may keep one alive."""
    if (own := _own_id()) is None:
        return
    children = {
        actor.identity
        for actor in live_actors.of_this_job()
        if actor.parent == own and not (actor.is_detached or actor.is_internal)
    }
    if children:
        here = (each for each in gc.get_referrers(ActorHandle) if type(each) is ActorHandle)
        handles = {actor_handles.actor_id(each): each for each in here}
        end_actors([handles[identity] for identity in children & handles.keys()])


def _own_id() -> bytes | None:
    return this_worker.own_actor_id() if ray.is_initialized() else None
