"""Waits until no call among a cut's actors is running or on its way, or says which still are."""

import time
from collections.abc import Iterator

import ray

from snapshot.actors.channel.connection import PORT_VARIABLE
from snapshot.actors.runtime import control
from snapshot.actors.runtime.state import runtime
from snapshot.actors.save.holding import FIRST_PATIENCE
from snapshot.actors.save.peers import Peer, Peers
from snapshot.core import progress
from snapshot.core.deadline import Deadline, limit
from snapshot.errors import ROOT, BusyError, tabulate
from snapshot.ray_compat import (
    actor_handles,
    gcs,
    object_refs,
)

RESTLESS = "kept starting new calls"
_SILENT = "did not answer: its process or its node is stopped or overloaded"
_EXPLAINING_SECONDS = 5.0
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
_RESTLESS_ADVICE = (
    "Stop whatever sends these calls, or raise timeout=. Calls from outside the saved object are "
    "held back only if the actors can connect to the driver: behind a firewall, set "
    f"{PORT_VARIABLE}."
)


def answer_time(members: int) -> float:
    """How long idle actors usually take to answer. Slower ones are waited for all the same."""
    return 0.05 + 0.002 * members


class _ReleasePolicy:
    """Lets the parked loops go on for a while, since stragglers may wait for them."""

    def __init__(self, peers: Peers, longest: float) -> None:
        self._peers, self._longest = peers, longest
        self._seconds = min(FIRST_PATIENCE, longest)
        self._due = time.monotonic() + self._seconds
        self._running = False
        self.released: list[Peer] = []

    def review(self, busy: list[Peer], waits_for_refs: bool) -> bool:
        """Says whether any was let go, or called back."""
        blocked = [m for m in busy if m.status and m.status.loop_is_blocked]
        self._peers.release(blocked, 0)
        if time.monotonic() > self._due and (busy or waits_for_refs):
            self.released = [m for m in self._peers.everyone if m.status and m.status.parked]
            self._give(self._seconds)
            self._due = time.monotonic() + 2 * self._seconds
            self._seconds = min(2 * self._seconds, self._longest)
        elif self._running and not waits_for_refs and set(busy) <= set(self.released):
            self._give(0)
        else:
            return bool(blocked)
        return bool(blocked or self.released)

    def _give(self, seconds: float) -> None:
        self._running = seconds > 0
        self._peers.release(self.released, seconds)


class _Survey:
    """One report from every member, however long each takes to give it."""

    def __init__(self, members: list[Peer], number: int) -> None:
        self.owing, self.number = set(members), number
        self.began = time.monotonic()
        self.steady = True
        """No report differed from the one before it, and no actor's orders have changed."""
        self.quiet = True
        """No call was seen running or on its way."""


class Quiescence:
    """Polls the actors until all are idle, and explains why if they never are."""

    def __init__(self, peers: Peers, deadline: Deadline) -> None:
        self.peers, self.deadline = peers, deadline
        self._lows: dict[object, int] = {}
        self._refs: dict[ray.ObjectRef, str] = {}
        self._release = _ReleasePolicy(peers, 0)
        self._awaits_own_calls = False
        self._sent = runtime.outgoing.sent
        self._own_tasks = runtime.outgoing.tasks()
        """What this process's other threads send from now on counts as from outside."""

    def settle(self, members: list[Peer], refs: dict[ray.ObjectRef, str]) -> set[ray.ObjectRef]:
        """Return when the members are idle, and the refs (given with their paths) are ready.

        Returns the refs that never will be, as they belong to calls that loop.
        """
        self._refs = dict(refs)
        self._release = release = _ReleasePolicy(self.peers, self.deadline.seconds / 4)
        holds = self.peers.holds
        holds.settling()
        pause, began = 0.001, time.monotonic()
        survey, was_quiet, has_moved = _Survey(members, 1), False, False
        to_ask, are_known = members, all(member.status for member in members)
        while True:
            has_moved |= self._hear(members, to_ask, survey)
            parked = frozenset().union(
                *(m.status.parked_tasks for m in self.peers.everyone if m.status)
            )
            self._drop_ready_refs()
            endless = {ref for ref in self._refs if object_refs.task_of(ref) in parked}
            waits_for_refs = len(endless) < len(self._refs)
            troubled = self._troubled(members)
            silent = [
                m for m in members if not m.death and (m.question is not None or m in survey.owing)
            ]
            progress.waiting_for([*(m.path for m in (*troubled, *silent)), *self._refs.values()])
            # One that is connected answers whatever it is doing, so its silence is mere latency.
            busy = [*troubled, *(m for m in silent if not self.peers.is_connected(m))]
            survey.quiet &= not troubled
            survey.steady &= not holds.review([m.identity for m in busy], waits_for_refs)
            waited = time.monotonic() - survey.began
            # The early reports of a first survey that took long may be out of date by its end.
            is_fresh = are_known or survey.number > 1 or waited <= answer_time(len(members))
            if survey.steady and is_fresh and not (troubled or silent or waits_for_refs):
                holds.capturing()
                return endless
            if self.deadline.expired:
                raise self.error(members, "waiting for the actors to be idle")
            if time.monotonic() - began > _LONGEST_PAUSE:
                self.peers.call_in(busy)
            survey.steady &= not release.review(busy, waits_for_refs)
            is_restless = has_moved and time.monotonic() - began > FIRST_PATIENCE
            # A hold slows the calls among the actors, so the saver's own calls finish without one.
            if (is_restless or runtime.outgoing.sent != self._sent) and not self._awaits_own_calls:
                holds.begin()
            if not silent or (troubled and not survey.owing):
                if was_quiet and survey.quiet and not survey.steady:
                    holds.begin()  # Nobody in the graph has sent the calls that began meanwhile.
                was_quiet, survey = survey.quiet, _Survey(members, survey.number + 1)
            # Asking again those that have answered would keep a slow survey from ever ending.
            to_ask = [
                m
                for m in members
                if troubled or m in survey.owing or (busy and self.peers.is_connected(m))
            ]
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _hear(self, members: list[Peer], to_ask: list[Peer], survey: _Survey) -> bool:
        """Ask for reports, and take those that come soon. Says whether any actor had moved."""
        for member in to_ask:
            if member.question is None and not member.death:
                self.peers.ask(member)
        moved = False
        for member, reply in self.peers.answers(members, answer_time(len(members))):
            survey.owing.discard(member)
            if member.status and member.status.version != reply.status.version:
                member.trouble, survey.steady, moved = RESTLESS, False, True
            elif member.status:
                self._note(("steady", member.identity), 0)
            if self.peers.is_connected(member):
                self._note(("connected", member.identity), 0)
            member.status = reply.status
            self._note(member.identity, sum(c.count for c in reply.status.unfinished.values()))
        survey.owing -= {member for member in survey.owing if member.death}
        return moved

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
        return list(busy | dict.fromkeys(self._troubled(members)))

    def _troubled(self, members: list[Peer]) -> list[Peer]:
        troubles = dict(self._troubles(members))
        for member, trouble in troubles.items():
            member.trouble = trouble
        return list(troubles)

    def _troubles(self, members: list[Peer]) -> Iterator[tuple[Peer, str]]:
        living = {member.identity: member for member in members if not member.death}
        own = runtime.outgoing.unfinished(among=self._own_tasks)
        self._note(None, sum(calls.count for calls in own.values()))
        senders = [("the saving process", own)]
        senders += [(m.path or ROOT, m.status.unfinished) for m in living.values() if m.status]
        expected: dict[bytes, frozenset[bytes]] = {}
        self._awaits_own_calls = False
        for sender, unfinished in senders:
            for identity, calls in unfinished.items():
                if target := living.get(identity):
                    expected[identity] = expected.get(identity, frozenset()).union(calls.methods)
                    parked = target.status.parked_tasks if target.status else frozenset()
                    methods = [name for task, name in calls.methods.items() if task not in parked]
                    if count := calls.count - (len(calls.methods) - len(methods)):
                        self._awaits_own_calls |= unfinished is own
                        noun = "call" if count == 1 else "calls"
                        yield (
                            target,
                            f"{count} unfinished {noun} to {_names(methods)} from {sender}",
                        )
        self.peers.holds.expected = expected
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
        causes, notes = {m: _cause(m) for m in culprits}, []
        try:
            with limit(min(self.deadline.seconds, _EXPLAINING_SECONDS)):
                silent = [member for member in culprits if member.question is not None]
                running = gcs.running_methods() if silent else {}
                causes |= {m: cause for m in silent if (cause := _as_ray_sees(m, running))}
        except BusyError as error:
            notes.append(f"{error}.")
        rows = [(m.path or ROOT, actor_handles.class_name_of(m.handle), causes[m]) for m in causes]
        rows += [(path or ROOT, "ObjectRef", "is not ready") for path in self._refs.values()]
        if any(cause.startswith(RESTLESS) for cause in causes.values()):
            notes.append(_RESTLESS_ADVICE)
        if any(c.startswith("running") or " unfinished " in c for c in causes.values()):
            notes.append(_ADVICE)
        heading = f"no progress for {self.deadline} while {phase}"
        advice = notes or ["Remove these causes before saving, or raise timeout=."]
        return BusyError("\n".join([heading, tabulate(rows), *advice]))

    def close(self) -> None:
        self._refs = {}


def _cause(member: Peer) -> str:
    if member.question is not None and member.request is not None:
        return "capturing its state"
    if member.trouble == RESTLESS and member.status and member.status.latest_method:
        return f"{RESTLESS}, the latest to {member.status.latest_method}"
    return member.trouble or _SILENT


def _as_ray_sees(member: Peer, running: dict[bytes, list[str]]) -> str | None:
    if phase := _PHASES.get(gcs.actor_state(member.identity)):
        return phase
    methods = [m for m in running.get(member.identity, ()) if m not in control.OWN_METHODS]
    return f"running {_names(methods)}" if methods and member.request is None else None


def _names(methods: list[str] | tuple[str, ...]) -> str:
    return ", ".join(dict.fromkeys(methods)) or "its methods"
