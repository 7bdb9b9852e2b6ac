"""The answers that RLlib's actors still owe their group, as IMPALA's runners always do."""

from typing import Any

from snapshot.adapters.support.attributes import require

Owed = list[tuple[Any, int, Any]]
"""For each answer: its tag, its actor's place in the group, and its ref."""


def capture(manager: Any) -> Owed:
    require(manager, "_in_flight_req_to_actor_id", "_remote_actor_states")
    places = {actor: place for place, actor in enumerate(manager.actors())}
    # A `set_state` has no answer, and was sent before the capture of its actor.
    return [
        (tag, places[actor], ref)
        for ref, (tag, actor) in manager._in_flight_req_to_actor_id.items()
        if tag != "set_state"
    ]


def restore(manager: Any, owed: Owed) -> None:
    """In place of those that the manager waits for now."""
    actors = list(manager.actors())
    manager._in_flight_req_to_actor_id.clear()
    for state in manager._remote_actor_states.values():
        state.num_in_flight_async_requests_by_tag.clear()
    for tag, place, ref in owed:
        manager._in_flight_req_to_actor_id[ref] = tag, actors[place]
        manager._remote_actor_states[actors[place]].increment_requests(tag)
