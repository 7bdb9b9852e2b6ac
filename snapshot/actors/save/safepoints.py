"""`safepoint()`: how an actor that loops forever stops for a cut, and goes on after it.

Ray cannot deliver a call to such an actor. So the first safepoint starts a thread that watches
for a saver's request, dials the saver and takes its requests over that connection. An actor that
holds calls back cannot count on Ray's calls either, and uses the same connection.
"""

import asyncio
import pickle
import threading
import time
from collections.abc import Generator
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray

from snapshot.actors.channel.connection import Connection, ListenerAddress
from snapshot.actors.runtime import control, incoming
from snapshot.actors.runtime.state import runtime
from snapshot.actors.save import agent
from snapshot.core.log import log
from snapshot.errors import SnapshotError
from snapshot.ray_compat import (
    gcs,
    object_refs,
    this_worker,
)

REQUEST_KEY = b"notice"
PING_SECONDS = 1.0
_WATCH_SECONDS = 0.1
_ASYNC_POLL_SECONDS = 0.002
_SILENCE_SECONDS = 15.0
"""A saver whose machine has vanished closes no connection. After this long the actor goes on."""
_unreachable: list[ListenerAddress] = []


@dataclass(frozen=True)
class ConnectRequest:
    """A saver's request that these actors dial it."""

    address: ListenerAddress
    actors: frozenset[bytes]


@dataclass(frozen=True)
class Release:
    """An order to go on, and to pass every safepoint for this long."""

    seconds: float


@dataclass(frozen=True)
class Hold:
    """An order to let only the calls with these task ids begin. `None` lets all."""

    expected: frozenset[bytes] | None


class _Safepoint:
    """What `safepoint()` returns. Awaiting it parks the coroutine alone."""

    def __await__(self) -> Generator[Any, None, None]:
        if call := runtime.running.get(incoming.current_strand()):
            call.awaits = True
            if runtime.pause.wanted:
                yield from _park_coroutine(call).__await__()


_SAFEPOINT = _Safepoint()


def safepoint() -> _Safepoint:
    """Mark a place in a long-running actor method where the actor's state may be captured.

    While a save is under way the method waits here until the cut is taken. Otherwise this returns
    at once, as it does outside a `@snapshot.actor`. In an async method, `await` it, so that the
    actor keeps serving other calls while it waits. Local variables are not saved: after a load,
    call the method again.
    """
    call = runtime.running.get(incoming.current_strand())
    if call is None or not call.loops:
        call = _first_visit(call)
    if runtime.pause.wanted and call and not call.awaits:
        _park_thread(call)
    return _SAFEPOINT


def _first_visit(call: incoming.RunningCall | None) -> incoming.RunningCall | None:
    if call is None:
        strand = incoming.current_strand()
        if not runtime.is_registered() or incoming.is_rays_thread(strand):
            return None
        if runtime.enter(f"its background loop {_name_of(strand)}", adopted=True) is None:
            return None
        call = runtime.running[strand]
    call.loops = True
    with runtime.pause.changed:
        if runtime.pause.watcher is None:
            runtime.pause.watcher = threading.Thread(
                target=_watch, name="snapshot-watcher", daemon=True
            )
            runtime.pause.watcher.start()
    return call


def _name_of(strand: incoming.Strand) -> str:
    return strand.name if isinstance(strand, threading.Thread) else strand.get_name()


def _park_thread(call: incoming.RunningCall) -> None:
    if (releases := runtime.pause.generation()) is None:
        return
    call.blocks_loop = asyncio._get_running_loop() is not None
    call.parked = True
    try:
        while runtime.pause.releases == releases:
            with runtime.pause.changed:
                runtime.pause.changed.wait_for(
                    lambda: runtime.pause.job or runtime.pause.releases != releases
                )
            runtime.pause.run_job()
    finally:
        runtime.unpark(call)


async def _park_coroutine(call: incoming.RunningCall) -> None:
    if (releases := runtime.pause.generation()) is None:
        return
    call.blocks_loop, call.parked = False, True
    try:
        while runtime.pause.releases == releases:
            runtime.pause.run_job()
            await asyncio.sleep(_ASYNC_POLL_SECONDS)
    finally:
        runtime.unpark(call)


def _loops() -> bool:
    return any(call.loops for call in runtime.calls())


def _watch() -> None:
    identity = this_worker.own_actor_id()
    unreachable = None
    while True:
        time.sleep(_WATCH_SECONDS)
        if not _loops() or runtime.pause.connected.locked():
            continue
        with suppress(ray.exceptions.RayError, OSError, SnapshotError):
            posted = gcs.fetch(REQUEST_KEY)
            asked = pickle.loads(posted) if posted else None
            if asked and identity in asked.actors and asked.address != unreachable:
                try:
                    connection = asked.address.dial_or_explain("park", identity)
                except SnapshotError as error:
                    unreachable = asked.address
                    if not isinstance(error.__cause__, ConnectionError):  # Else the save is over.
                        log.warning("a save is waiting for this actor, which %s", error)
                else:
                    if runtime.pause.connected.acquire(blocking=False):
                        _serve(connection, while_it_loops=True)
                    else:
                        connection.close()


def serve_call(
    instance: Any, request: agent.CaptureRequest | None, holder: ListenerAddress | None
) -> agent.CaptureReply | BaseException:
    """Answer a saver's Ray call. With `holder`, first connect to it and begin to hold calls."""
    if holder and holder not in _unreachable and runtime.pause.connected.acquire(blocking=False):
        try:
            connection = holder.dial("park", this_worker.own_actor_id())
        except OSError:
            _unreachable[:] = [holder]
            runtime.pause.connected.release()
        else:
            runtime.hold.set(())
            threading.Thread(
                target=_serve, args=(connection, False), name="snapshot-hold", daemon=True
            ).start()
    try:
        return agent.serve_request(instance, request)
    except (OSError, SnapshotError) as error:
        return error  # If it were raised, Ray would print it when the save has been interrupted.


def _serve(connection: Connection, while_it_loops: bool) -> None:
    try:
        with connection, suppress(OSError):
            _take_orders(connection, while_it_loops)
    finally:
        runtime.hold.set(None)
        runtime.pause.connected.release()


def _take_orders(connection: Connection, while_it_loops: bool) -> None:
    lent = []  # The saver reads replies from the object store; they must outlive its reading.
    heard = time.monotonic()
    runtime.pause.release(0, still_wanted=True)
    try:
        while (_loops() or not while_it_loops) and time.monotonic() - heard < _SILENCE_SECONDS:
            if not connection.has_news(_WATCH_SECONDS):
                continue
            match connection.receive():
                case Release(seconds):
                    runtime.pause.release(seconds, still_wanted=True)
                case Hold(expected):
                    runtime.hold.set(expected)
                case ("visit", request):
                    outcome = _serve_parked(request)
                    if isinstance(outcome, agent.CaptureReply) and outcome.encoded_nodes:
                        # Handles and refs cross processes only through Ray.
                        lent.append(ray.put(outcome))
                        connection.send(object_refs.lend_ref(lent[-1]))
                    else:
                        connection.send(outcome)
            heard = time.monotonic()
    finally:
        runtime.pause.release(0, still_wanted=False)


def _serve_parked(request: agent.CaptureRequest | None) -> agent.CaptureReply | BaseException:
    if request is None:
        return agent.CaptureReply(agent.status())
    done: futures.Future[agent.CaptureReply] = futures.Future()

    def capture() -> None:
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(agent.serve_request(runtime.instance, request))
            except Exception as error:
                done.set_exception(error)

    with runtime.pause.changed:
        runtime.pause.job = capture
        runtime.pause.changed.notify_all()
    if not any(call.parked for call in runtime.calls()):  # Then there may be no thread to take it.
        with suppress(ray.exceptions.PendingCallsLimitExceeded):
            control.send(ray.get_runtime_context().current_actor, _run_job)
    began = time.monotonic()
    while not futures.wait([done], _WATCH_SECONDS).done:
        now = agent.status()
        is_late = time.monotonic() - began > _SILENCE_SECONDS
        if (now.running or now.version != request.version or is_late) and done.cancel():
            return agent.CaptureReply(now)
    if isinstance(done.exception(), ray.exceptions.TaskCancelledError):
        return agent.CaptureReply(agent.status())  # It ran on the thread of a cancelled call.
    return done.exception() or done.result()


def _run_job(instance: Any) -> None:
    runtime.pause.run_job()
