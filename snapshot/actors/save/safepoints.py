"""`safepoint()`: how an actor that loops forever stops for a cut, and goes on after it.

Ray cannot deliver a call to such an actor. So the first safepoint starts a thread that watches
for a saver's request, dials the saver and takes its requests over that connection.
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
from snapshot.actors.runtime import incoming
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


@dataclass(frozen=True)
class ConnectRequest:
    """A saver's request that these actors dial it."""

    address: ListenerAddress
    actors: frozenset[bytes]


@dataclass(frozen=True)
class Release:
    """An order to go on, and to pass every safepoint for this long."""

    seconds: float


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
            _run_job()
    finally:
        runtime.unpark(call)


async def _park_coroutine(call: incoming.RunningCall) -> None:
    if (releases := runtime.pause.generation()) is None:
        return
    call.blocks_loop, call.parked = False, True
    try:
        while runtime.pause.releases == releases:
            _run_job()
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
        if not _loops():
            continue
        with suppress(ray.exceptions.RayError, OSError):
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
                    with connection:
                        _serve(connection)


def _serve(connection: Connection) -> None:
    lent = []  # The saver reads replies from the object store; they must outlive its reading.
    heard = time.monotonic()
    runtime.pause.release(0, still_wanted=True)
    try:
        while _loops() and time.monotonic() - heard < _SILENCE_SECONDS:
            if not connection.has_news(_WATCH_SECONDS):
                continue
            match connection.receive():
                case Release(seconds):
                    runtime.pause.release(seconds, still_wanted=True)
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
    if request is not None:
        done: futures.Future[agent.CaptureReply] = futures.Future()
        with runtime.pause.changed:
            runtime.pause.job = (request, done)
            runtime.pause.changed.notify_all()
        while any(call.parked for call in runtime.calls()) or not done.cancel():
            if futures.wait([done], _WATCH_SECONDS).done:
                return done.exception() or done.result()
    return agent.CaptureReply(agent.status())


def _run_job() -> None:
    """A capture runs on a parked thread, which owns the state, and not on the watcher."""
    with runtime.pause.changed:
        job, runtime.pause.job = runtime.pause.job, None
    if job and job[1].set_running_or_notify_cancel():
        try:
            job[1].set_result(agent.serve_request(runtime.instance, job[0]))
        except Exception as error:
            job[1].set_exception(error)
