"""The actor's side of a restore: it reads its own state, runs its hooks and sets its generators."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from snapshot import codec
from snapshot.actors.channel.blob_transfer import Download
from snapshot.actors.channel.connection import Heartbeat, ListenerAddress
from snapshot.actors.restore.buffers import BufferAddress
from snapshot.actors.runtime.state import runtime
from snapshot.actors.transfer import PackedCode
from snapshot.core import actor_resources
from snapshot.core.deadline import TIMEOUT, limit
from snapshot.errors import Notice
from snapshot.program import process
from snapshot.program.restoring import Destination


@dataclass(frozen=True)
class FillRequest:
    """All that an empty actor needs to read and decode its own state."""

    part: int
    reader: Any
    header: dict[str, Any]
    bindings: PackedCode
    externals: Sequence[object]
    map_location: Any
    address: ListenerAddress
    is_live: bool
    """It has a state already, which is overwritten."""
    exclusions: tuple[str, ...]
    settings: Mapping[str, Any]
    path: str
    resources: Mapping[str, Any]
    has_joined: bool = False
    """It took on its settings before it joined its process group."""


def arrive(instance: Any) -> None:
    """Answers once the actor has started and its class has been imported."""


def fill(instance: Any, request: FillRequest) -> bool:
    """Says whether there are hooks to run."""
    with runtime.frozen(), limit(request.address.timeout), ExitStack() as cleanup:
        cleanup.enter_context(actor_resources.overridden_by(request.resources))
        if not request.has_joined:
            runtime.applied = process.enter_actor(instance, request.settings, request.map_location)
        reader = request.reader
        if not isinstance(reader, codec.MemoryReader) and not reader.reachable():
            connection = cleanup.enter_context(
                request.address.dial_or_explain("download", request.part)
            )
            reader = Download(connection, reader.sizes)
        bindings = _unpacked(request.bindings).arrived()
        destination = Destination(runtime.program_baseline(instance, request.exclusions))
        if request.is_live:
            destination.root = instance
            runtime.started += 1
            runtime.fault = f"{type(instance).__name__} is unusable until a load into it succeeds"
        runtime.decoded = destination.decode(
            reader,
            request.header,
            bindings,
            externals=[_unpacked(external) for external in request.externals],
            into=instance,
            map_location=request.map_location,
            progress=cleanup.enter_context(Heartbeat(request.address)),
            path=request.path,
        )
        runtime.fault = None
        runtime.notices = destination.notices + destination.settle_homeless()
    return runtime.decoded.has_hooks


def _unpacked(value: object) -> Any:
    if isinstance(value, BufferAddress):
        return value.fetch(TIMEOUT.get())
    return value.unpack() if isinstance(value, PackedCode) else value


def run_hooks(instance: Any, timeout: float | None) -> None:
    with limit(timeout):
        runtime.decoded.finish(rng=False)


def finish(instance: Any) -> tuple[list[Notice], list[Notice]]:
    """The notices about the process, and those about attributes, which only a resume reports."""
    runtime.decoded.finish()
    decoded, runtime.decoded = runtime.decoded, None
    return runtime.notices + runtime.applied.notices(), decoded.new_attributes.notices()
