"""Brings a population to rest after a failure, and ends each actor that cannot be refilled.

A call that is still under way would change a state after it was put back. So the actors are asked
until none runs a call and no process has one on its way, twice in a row.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import ray

from snapshot.actors import transfer
from snapshot.actors.restore.coordinator import end_actors
from snapshot.actors.rollback import agent
from snapshot.actors.rollback.members import Members
from snapshot.actors.runtime import control
from snapshot.actors.runtime.state import runtime
from snapshot.actors.save.nodes import Link
from snapshot.core import progress
from snapshot.core.catalog import Catalog, Kind
from snapshot.core.deadline import Deadline
from snapshot.core.log import log
from snapshot.program import exclusions
from snapshot.ray_compat import actor_handles, gcs, this_worker

_GRACE_SECONDS = 30.0
"""A call may wait for a member that has died. After this long, a restart is the quicker way."""
_ANSWER_SECONDS = 0.5
_POLL_SECONDS = 0.02


class Survivors:
    """One rollback's view of the live actors. It lasts through the rollback's own failures."""

    def __init__(self, catalog: Catalog, members: Members) -> None:
        self._catalog, self._members = catalog, members
        self._handles: dict[bytes, Any] = {}
        """Those that are kept so far. Holding them keeps them alive while their holders end."""
        self._ended: set[bytes] = set()
        self._later_groups: set[str] = set()

    def settle(self, links: Iterable[Link], timeout: float | None) -> dict[int, Any]:
        """From what the root holds, the actors and groups to keep, by node. The rest have ended."""
        if this_worker.connection_id() is None:
            return {}
        self._take(links)
        self._end(self._members.lost())
        self._wait_for_rest(min(Deadline(timeout).seconds, _GRACE_SECONDS))
        # What the failed step has dropped may still hold a name or resources.
        self._end(self._members.actors.keys() - self._handles.keys())
        self._end(self._handles.keys() - self._members.actors.keys())
        while lost := self._members.lost() - self._ended:  # An actor shares its creator's fate.
            self._end(lost)
        for group in self._later_groups:
            ray.util.remove_placement_group(gcs.placement_group(bytes.fromhex(group)))
        kept = {self._members.actors[key].number: each for key, each in self._handles.items()}
        return kept | {
            number: gcs.placement_group(bytes.fromhex(group))
            for group, number in self._members.groups.items()
            if gcs.placement_group_options(bytes.fromhex(group)) is not None
        }

    def end_all(self) -> bool:
        """Says whether there were any."""
        had_any = bool(self._handles)
        self._end(set(self._handles))
        return had_any

    def _take(self, links: Iterable[Link]) -> None:
        """Others, such as a detached service that a step has looked up, are none of our concern."""
        for link in links:
            kind, identity = link.key
            is_later = self._members.is_later(identity)
            if kind is Kind.PLACEMENT_GROUP:
                self._later_groups |= {identity} if is_later else set()
            elif identity not in self._ended and (is_later or identity in self._members.actors):
                held = self._handles.get(identity)
                if held is None or (actor_handles.is_weak(held) and not link.weak):
                    self._handles[identity] = link.target

    def _wait_for_rest(self, grace: float) -> None:
        patience, quiet_rounds = Deadline(grace), 0
        questions: dict[bytes, ray.ObjectRef] = {}
        while quiet_rounds < 2:
            known = set(self._handles)
            busy = self._survey(questions) & self._handles.keys()
            progress.waiting_for(self._path(identity) for identity in busy)
            quiet_rounds = 0 if busy or self._handles.keys() - known else quiet_rounds + 1
            if busy and patience.expired:
                self._end(busy, f"was still busy after {patience}")
                patience.touch()
            elif busy:
                time.sleep(_POLL_SECONDS)

    def _survey(self, questions: dict[bytes, ray.ObjectRef]) -> set[bytes]:
        """Returns those that are busy, have a call on its way to them, or have not answered."""
        everyone, settings = set(self._handles), transfer.EncodeEnvironment.here()
        busy = self._called_from_here(everyone)
        for identity in everyone - questions.keys():
            if identity in self._ended:  # It has just gone with another rank of its group.
                continue
            member = self._members.actors.get(identity)
            node = self._catalog.nodes[member.number] if member else None
            if node and node.guarantee == "safepoint":
                self._end({identity}, "runs a loop")
            elif member or gcs.actor_state(identity) == "ALIVE":
                arguments = node.header if node else {}, settings
                with suppress(ray.exceptions.PendingCallsLimitExceeded):
                    questions[identity] = control.send(
                        self._handles[identity],
                        agent.report,
                        *arguments,
                        tuple(exclusions.patterns),
                    )
            else:
                self._end({identity})
        ray.wait(list(questions.values()), num_returns=len(questions), timeout=_ANSWER_SECONDS)
        for identity, question in list(questions.items()):
            try:
                report = ray.get(question, timeout=0)
            except ray.exceptions.GetTimeoutError:
                busy.add(identity)
                continue
            except ray.exceptions.RayError as error:
                is_dead = isinstance(error, ray.exceptions.RayActorError)
                self._end({identity}, None if is_dead else f"failed: {control.summary(error)}")
            else:
                self._take(report.links)
                busy |= {identity} if report.is_busy else set()
                if report.objection:
                    self._end({identity}, report.objection)
                elif report.is_rank and not any(
                    identity in g for g in self._members.process_groups
                ):
                    self._end({identity}, "has joined a process group since the save")
            del questions[identity]
        return busy

    def _called_from_here(self, everyone: set[bytes]) -> set[bytes]:
        """Any other task that the lost steps have started may hold a handle, and call anyone."""
        tasks = this_worker.unfinished_tasks()
        called = {*tasks.values(), *runtime.outgoing.unfinished()} & everyone
        known = everyone | self._ended | self._members.actors.keys()
        lost_steps = tasks.keys() - self._members.older_tasks
        return set(everyone) if any(tasks[task] not in known for task in lost_steps) else called

    def _path(self, identity: bytes) -> str:
        member = self._members.actors.get(identity)
        return member.path if member else "an actor that is not in the snapshot"

    def _end(self, identities: set[bytes], reason: str | None = None) -> None:
        handles = []
        # The other ranks may be waiting for it in a collective.
        broken = (ranks for ranks in self._members.process_groups if ranks & identities)
        identities = identities.union(*broken)
        for identity in identities - self._ended:
            handle, member = self._handles.pop(identity, None), self._members.actors.get(identity)
            if reason and member:
                log.warning("starting %s again, since it %s", member.path, reason)
            if gcs.actor_state(identity) != "DEAD":
                handles.append(actor_handles.borrow_handle(member.loan) if member else handle)
        self._ended |= identities
        end_actors(handles)
