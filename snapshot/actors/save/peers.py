"""The driver's channel to each actor of a cut: a Ray call, or a connection that it opened."""

import pickle
import queue
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray import exceptions
from ray.actor import ActorHandle

from snapshot.actors.channel.connection import Connection, Listener
from snapshot.actors.runtime import control
from snapshot.actors.save import agent, safepoints
from snapshot.actors.save.holding import HoldPolicy
from snapshot.core.deadline import limit
from snapshot.errors import ROOT, BusyError, SnapshotError
from snapshot.ray_compat import (
    actor_handles,
    gcs,
    object_refs,
)

_MIXED_POLL_SECONDS = 0.002
_GCS_SECONDS = 0.25
"""For what can be tried again, or left undone. The actors may answer while the GCS does not."""


@dataclass(eq=False)
class Peer:
    """An actor of the graph, as the driver last heard of it."""

    identity: bytes
    handle: ActorHandle
    path: str
    status: agent.ActorStatus | None = None
    death: str | None = None
    trouble: str | None = None
    """The latest reason why it put the cut off."""
    request: agent.CaptureRequest | None = None
    question: Any = None
    """The ref or future of the request that it has not answered yet."""


class _ParkedConnection:
    """The driver's end of the connection of an actor that loops, or holds calls back."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.ended = False
        self.orders: queue.SimpleQueue[tuple[Any, futures.Future[Any] | None]] = queue.SimpleQueue()

    def serve(self, hold: Callable[[], safepoints.Hold], ping_seconds: float) -> None:
        told = None
        try:
            while True:
                try:
                    message, answer = self.orders.get(timeout=ping_seconds)
                except queue.Empty:
                    message, answer = "ping", None
                if (order := hold()) != told:
                    self.connection.send(told := order)
                self.connection.send(message)
                if answer is not None:
                    answer.set_result(self.connection.receive())
        finally:
            self.ended = True


class Peers:
    """Sends requests to the actors of a cut, and collects their replies."""

    def __init__(self, listener: Listener, holds: HoldPolicy) -> None:
        self._listener, self.holds = listener, holds
        self._members: dict[bytes, Peer] = {}
        self._parked_connections: dict[bytes, _ParkedConnection] = {}
        self._posted = self._closed = False
        listener.handlers["park"] = self._take_connection

    def member(self, handle: ActorHandle, path: str) -> Peer:
        identity = actor_handles.actor_id(handle)
        if identity not in self._members:
            self._members[identity] = Peer(identity, handle, path)
        return self._members[identity]

    @property
    def everyone(self) -> Iterable[Peer]:
        return self._members.values()

    def _take_connection(self, connection: Connection, identity: bytes) -> None:
        self._parked_connections[identity] = parked = _ParkedConnection(connection)
        if not self._closed:
            ping_seconds = min(safepoints.PING_SECONDS, self.holds.patience)
            parked.serve(lambda: safepoints.Hold(self.holds.order_for(identity)), ping_seconds)

    def _parked(self, member: Peer) -> _ParkedConnection | None:
        parked = self._parked_connections.get(member.identity)
        return parked if parked and not parked.ended else None

    def is_connected(self, member: Peer) -> bool:
        return self._parked(member) is not None

    def ask(self, member: Peer, request: agent.CaptureRequest | None = None) -> None:
        member.request = request
        if parked := self._parked(member):
            member.question = futures.Future()
            parked.orders.put((("visit", request), member.question))
        else:
            holds = self.holds.has_begun and not request and control.is_registered(member.handle)
            holder = self._listener.address if holds else None
            with suppress(exceptions.PendingCallsLimitExceeded):
                member.question = control.send(
                    member.handle, safepoints.serve_call, request, holder
                )

    def answers(
        self, members: list[Peer], seconds: float
    ) -> Iterator[tuple[Peer, agent.CaptureReply]]:
        """The replies that come within `seconds`. A question that got lost is just forgotten."""
        end = time.monotonic() + seconds
        while asked := [member for member in members if member.question is not None]:
            for member in asked:
                self._reroute(member)
            by_ref = {m.question: m for m in asked if isinstance(m.question, ray.ObjectRef)}
            by_future = {m.question: m for m in asked if isinstance(m.question, futures.Future)}
            left = max(0.0, end - time.monotonic())
            wait = min(left, _MIXED_POLL_SECONDS) if self._posted or self.holds.has_begun else left
            ready = []
            if by_ref:
                refs = ray.wait(list(by_ref), num_returns=len(by_ref), timeout=wait)[0]
                ready += [by_ref[ref] for ref in refs]
            done = futures.wait(by_future, 0 if by_ref else wait).done
            for member in ready + [by_future[future] for future in done]:
                if reply := self._open(member):
                    yield member, reply
            if not left:
                return

    def _reroute(self, member: Peer) -> None:
        is_parked = self._parked(member) is not None
        if is_parked and isinstance(member.question, ray.ObjectRef):
            ray.cancel(member.question)  # It is queued behind a call that never ends.
            self.ask(member, member.request)
        elif not is_parked and isinstance(member.question, futures.Future):
            member.question = member.question if member.question.done() else None

    def _open(self, member: Peer) -> agent.CaptureReply | None:
        question, member.question = member.question, None
        answer = question.result() if isinstance(question, futures.Future) else question
        if isinstance(answer, tuple):
            answer = object_refs.borrow_ref(answer)
        try:
            if isinstance(answer, ray.ObjectRef):
                answer = ray.get(answer, timeout=self._listener.address.timeout)
        except exceptions.RayTaskError as error:
            answer = error.cause
        except exceptions.ActorDiedError as error:
            if gcs.actor_state(member.identity) == "DEAD":
                member.death = control.summary(error)
            return None
        except (exceptions.ActorUnavailableError, exceptions.ObjectLostError) as error:
            member.trouble = f"cannot be reached: {control.summary(error)}"
            return None
        except exceptions.GetTimeoutError:
            member.trouble = "answered, but its answer did not arrive"
            return None
        if isinstance(answer, BaseException):
            where = f"while saving the actor at {member.path or ROOT}"
            if not isinstance(answer, OSError | SnapshotError | MemoryError):
                raise SnapshotError(f"{where}: {type(answer).__name__}: {answer}") from answer
            answer.add_note(where)
            raise answer
        member.death = answer.status.fault
        return answer

    def call_in(self, members: Iterable[Peer]) -> None:
        """Ask those of them that loop through safepoints to dial in."""
        wanted = frozenset(member.identity for member in members if not self._parked(member))
        if wanted:
            self._posted = True
            request = safepoints.ConnectRequest(self._listener.address, wanted)
            with limit(_GCS_SECONDS), suppress(BusyError):
                gcs.post(safepoints.REQUEST_KEY, pickle.dumps(request))

    def release(self, members: Iterable[Peer], seconds: float) -> None:
        for member in members:
            if parked := self._parked(member):
                parked.orders.put((safepoints.Release(seconds), None))

    def close(self) -> None:
        """Let every parked actor go on, and keep none alive."""
        self._closed = True
        for parked in list(self._parked_connections.values()):
            parked.connection.close()
            parked.orders.put(("ping", None))
        members, self._members = list(self.everyone), {}
        for member in members:
            if isinstance(member.question, ray.ObjectRef):
                ray.cancel(member.question)
            member.handle = member.question = None
        if self._posted:
            with limit(_GCS_SECONDS), suppress(BusyError):
                gcs.withdraw(safepoints.REQUEST_KEY)
