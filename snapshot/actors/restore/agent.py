"""The actor's side of a restore: it reads its own state, runs its hooks and sets its generators."""

from collections.abc import Coroutine, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from snapshot import codec
from snapshot.actors.channel.blob_transfer import Download
from snapshot.actors.channel.connection import Heartbeat, ListenerAddress
from snapshot.actors.runtime import incoming
from snapshot.core.deadline import limit
from snapshot.ray_compat import (
    pickling,
)

_decoded: "codec.Decoded | None" = None


@dataclass(frozen=True)
class Packed:
    """Code, pickled apart so that it leaves alone the classes that the actor already has."""

    data: bytes


@dataclass(frozen=True)
class FillRequest:
    part: int
    reader: Any
    header: dict[str, Any]
    bindings: Packed
    externals: Sequence[object]
    map_location: Any
    address: ListenerAddress


def arrive(instance: Any) -> None:
    """Answers once the actor has started and its class has been imported."""


def fill(instance: Any, request: FillRequest) -> bool:
    """Says whether there are hooks to run."""
    global _decoded
    with incoming.frozen(), limit(request.address.timeout), ExitStack() as cleanup:
        reader = request.reader
        if not isinstance(reader, codec.MemoryReader) and not reader.reachable():
            connection = cleanup.enter_context(
                request.address.dial_or_explain("download", request.part)
            )
            reader = Download(connection, reader.sizes)
        _decoded = codec.decode(
            reader,
            request.header,
            _unpacked(request.bindings).arrived(),
            externals=[_unpacked(external) for external in request.externals],
            into=instance,
            map_location=request.map_location,
            progress=cleanup.enter_context(Heartbeat(request.address)),
        )
        incoming.fault = None
    return _decoded.has_hooks


def _unpacked(value: object) -> Any:
    return pickling.loads_keeping_classes(value.data) if isinstance(value, Packed) else value


def run_hooks(instance: Any) -> Coroutine[Any, Any, None] | None:
    assert _decoded is not None
    awaitables = _decoded.run_hooks()
    return _await_each(awaitables) if awaitables else None


async def _await_each(awaitables: Sequence[Any]) -> None:
    for awaitable in awaitables:
        await awaitable


def finish(instance: Any) -> None:
    global _decoded
    assert _decoded is not None
    _decoded.restore_generators()
    _decoded = None
