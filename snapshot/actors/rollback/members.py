"""The actors and placement groups that stood for a snapshot's nodes in this cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray

from snapshot.actors.restore.process_groups import groups_among
from snapshot.core.catalog import Catalog, Kind
from snapshot.errors import ROOT
from snapshot.ray_compat import actor_handles, gcs, live_actors, this_worker


@dataclass(frozen=True)
class Member:
    """One actor. This keeps no actor alive, so a step may still drop a member to end it."""

    number: int
    path: str
    loan: bytes
    restarts: int | None
    """How often Ray had restarted it. None if Ray never will."""


class Members:
    """Those of one capture or one restore."""

    def __init__(self, catalog: Catalog, live_nodes: Mapping[int, Any]) -> None:
        self.actors: dict[bytes, Member] = {}
        self.groups: dict[str, int] = {}
        """From the id of each placement group to its node."""
        for number, live in live_nodes.items():
            node = catalog.nodes[number]
            if node.kind is Kind.PLACEMENT_GROUP:
                self.groups[live.id.hex()] = number
            elif node.kind is Kind.ACTOR:
                identity = actor_handles.actor_id(live)
                restarts = gcs.restarts(identity) if node.options.get("max_restarts") else None
                loan = actor_handles.lend_handle(live)
                self.actors[identity] = Member(number, node.path or ROOT, loan, restarts)
        ids = {member.number: identity for identity, member in self.actors.items()}
        self.process_groups = [
            {ids[n] for n in each.members} for each in groups_among(catalog, ids)
        ]
        """The ranks of each. A group that loses one of them cannot go on."""
        self._older: set[bytes | str] = set()
        self.older_tasks: set[bytes] = set()
        """Those that this process had started by then, such as a monitor, and that still ran."""
        if this_worker.connection_id() is not None:
            self.older_tasks = set(this_worker.unfinished_tasks())
            self._older = {actor.identity for actor in live_actors.of_this_job()}
            self._older |= set(ray.util.placement_group_table())

    def is_later(self, identity: bytes | str) -> bool:
        """Whether this job has made that actor or group since, so that a rollback must end it."""
        if identity in self._older or identity in self.actors or identity in self.groups:
            return False
        # Each kind of id ends with that of the job which made it.
        text = identity if isinstance(identity, str) else identity.hex()
        return text.endswith(ray.get_runtime_context().get_job_id())

    def restarted_since(self, earlier: "Members") -> list[str]:
        """The paths of those that Ray has started again, and so taken out of step with the rest."""
        before = {identity: member.restarts for identity, member in earlier.actors.items()}
        return [
            member.path
            for identity, member in self.actors.items()
            if member.restarts and member.restarts != before.get(identity)
        ]

    def lost(self) -> set[bytes]:
        """Those that have died, be they restarted or not."""
        return {
            identity
            for identity, member in self.actors.items()
            if gcs.actor_state(identity) != "ALIVE"
            or (member.restarts is not None and gcs.restarts(identity) != member.restarts)
        }
