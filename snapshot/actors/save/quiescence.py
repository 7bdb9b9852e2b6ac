"""Waits until no call among a cut's actors is running or on its way, or says which still are."""

import time
from collections.abc import Iterator

import ray

from snapshot.actors.runtime import control
from snapshot.actors.runtime.state import runtime
from snapshot.actors.save.peers import Peer, Peers
from snapshot.core import progress
from snapshot.core.deadline import Deadline
from snapshot.errors import ROOT, BusyError, tabulate
from snapshot.ray_compat import (
    actor_handles,
    gcs,
    object_refs,
)

_FIRST_PATIENCE = 0.5
_LONGEST_PAUSE = 0.02
_PHASES = {
    "DEPENDENCIES_UNREADY": "has not started: it waits for its constructor's arguments",
    "PENDING_CREATION": "has not started: it waits for resources, or is in its constructor",
    "RESTARTING": "is being restarted",
}
_ADVICE = (
    "Wait for these calls before saving, raise timeout=, or call snapshot.safepoint() in a "
    "@snapshot.actor's method that loops."
)


def answer_time(members: int) -> float:
    """How long actors that are idle may take to answer."""
    return 0.05 + 0.002 * members


class _ReleasePolicy:
    """Lets those that the cut holds back go on for a while, since stragglers may wait for them."""

    def __init__(self, peers: Peers, longest: float) -> None:
        self._peers, self._longest = peers, longest
        self._seconds = min(_FIRST_PATIENCE, longest)
        self._due = time.monotonic() + self._seconds
        self._running = False
        self.released: list[Peer] = []

    def review(self, busy: list[Peer], waits_for_refs: bool) -> None:
        self._peers.release([m for m in busy if m.status and m.status.loop_is_blocked], 0)
        if time.monotonic() > self._due:
            self.released = [m for m in self._peers.everyone if m.status and m.status.parked]
            self._give(self._seconds)
            self._due = time.monotonic() + 2 * self._seconds
            self._seconds = min(2 * self._seconds, self._longest)
        elif self._running and not waits_for_refs and set(busy) <= set(self.released):
            self._give(0)

    def _give(self, seconds: float) -> None:
        self._running = seconds > 0
        self._peers.release(self.released, seconds)
        runtime.outgoing.free_other_threads(seconds)


class Quiescence:
    """Polls the actors until all are idle, and explains why if they never are."""

    def __init__(self, peers: Peers, deadline: Deadline) -> None:
        self.peers, self.deadline = peers, deadline
        self._lows: dict[object, int] = {}
        self._refs: dict[ray.ObjectRef, str] = {}
        self._release = _ReleasePolicy(peers, 0)

    def settle(self, members: list[Peer], refs: dict[ray.ObjectRef, str]) -> set[ray.ObjectRef]:
        """Return when the members are idle, and the refs (given with their paths) are ready.

        Returns the refs that never will be, as they belong to calls that loop.
        """
        self._refs = dict(refs)
        self._release = release = _ReleasePolicy(self.peers, self.deadline.seconds / 4)
        pause = 0.001
        asked_at = time.monotonic()
        while True:
            runtime.outgoing.hold_other_threads()
            steady = self._survey(members)
            parked = frozenset().union(
                *(m.status.parked_tasks for m in self.peers.everyone if m.status)
            )
            self._drop_ready_refs()
            endless = {ref for ref in self._refs if object_refs.task_of(ref) in parked}
            busy = self.busy(members)
            progress.waiting_for([*(member.path for member in busy), *self._refs.values()])
            if steady and not busy and len(endless) == len(self._refs):
                return endless
            if self.deadline.expired:
                raise self.error(members, "waiting for the actors to be idle")
            if time.monotonic() - asked_at > _LONGEST_PAUSE:
                self.peers.call_in(busy)
            release.review(busy, waits_for_refs=len(endless) < len(self._refs))
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _survey(self, members: list[Peer]) -> bool:
        """Ask for reports. Says whether each is as it was before."""
        for member in members:
            if member.question is None and not member.death:
                self.peers.ask(member)
        heard, steady = set(), True
        for member, reply in self.peers.answers(members, answer_time(len(members))):
            heard.add(member)
            if member.status and member.status.version != reply.status.version:
                member.trouble, steady = "kept starting new calls", False
            member.status = reply.status
            self._note(member.identity, sum(c.count for c in reply.status.unfinished.values()))
        return steady and all(member in heard or member.death for member in members)

    def _drop_ready_refs(self) -> None:
        if self._refs:
            refs = list(self._refs)
            for ref in ray.wait(refs, num_returns=len(refs), timeout=0, fetch_local=False)[0]:
                del self._refs[ref]
                self._note(ref.binary(), 0)

    def _note(self, source: object, backlog: int) -> None:
        """Only a backlog smaller than ever before is progress: endless traffic is not."""
        if backlog < self._lows.get(source, backlog + 1):
            self._lows[source] = backlog
            self.deadline.touch()

    def busy(self, members: list[Peer]) -> list[Peer]:
        """Those that run a call, owe an answer, or have a call on its way to them."""
        busy = {m: None for m in members if m.question is not None and not m.death}
        for member, trouble in self._troubles(members):
            member.trouble, busy[member] = trouble, None
        return list(busy)

    def _troubles(self, members: list[Peer]) -> Iterator[tuple[Peer, str]]:
        living = {member.identity: member for member in members if not member.death}
        own = runtime.outgoing.unfinished()
        self._note(None, sum(calls.count for calls in own.values()))
        senders = [("the saving process", own)]
        senders += [(m.path or ROOT, m.status.unfinished) for m in living.values() if m.status]
        for sender, unfinished in senders:
            for identity, calls in unfinished.items():
                if target := living.get(identity):
                    parked = target.status.parked_tasks if target.status else frozenset()
                    methods = [name for task, name in calls.methods.items() if task not in parked]
                    if count := calls.count - (len(calls.methods) - len(methods)):
                        noun = "call" if count == 1 else "calls"
                        yield (
                            target,
                            f"{count} unfinished {noun} to {_names(methods)} from {sender}",
                        )
        for member in living.values():
            if member.status and member.status.running:
                yield member, f"running {_names(member.status.running)}"

    def error(self, members: list[Peer], phase: str) -> BusyError:
        """Name the culprits: those that are busy now, or failing that, those that were."""
        living = [member for member in members if not member.death]
        busy = self.busy(living)
        culprits = [member for member in busy if member not in self._release.released] or busy
        if not culprits and not self._refs:
            culprits = [member for member in living if member.trouble]
        silent = any(member.question is not None for member in culprits)
        running = gcs.running_methods() if silent else {}
        rows = [
            (m.path or ROOT, actor_handles.class_name_of(m.handle), _explain(m, running))
            for m in culprits
        ]
        rows += [(path or ROOT, "ObjectRef", "is not ready") for path in self._refs.values()]
        return BusyError(
            f"no progress for {self.deadline} while {phase}\n{tabulate(rows)}\n{_ADVICE}"
        )

    def close(self) -> None:
        self._refs = {}


def _explain(member: Peer, running: dict[bytes, list[str]]) -> str:
    if member.question is None:
        return member.trouble or "did not answer"
    if phase := _PHASES.get(gcs.actor_state(member.identity)):
        return phase
    if methods := [m for m in running.get(member.identity, ()) if m not in control.OWN_METHODS]:
        return f"running {_names(methods)}"
    if member.request is not None:
        return "capturing its state"
    return member.trouble or "did not answer"


def _names(methods: list[str] | tuple[str, ...]) -> str:
    return ", ".join(dict.fromkeys(methods)) or "its methods"
