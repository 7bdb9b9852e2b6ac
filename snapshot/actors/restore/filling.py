"""The actor's side of a restore: it reads its own state, runs its hooks and sets its generators."""

from collections.abc import Coroutine, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from snapshot import codec
from snapshot.actors import internals, ledger
from snapshot.actors.line import Address, Pulse
from snapshot.actors.streaming import Download
from snapshot.deadline import limit

_decoded: "codec.Decoded | None" = None


@dataclass(frozen=True)
class Packed:
    """Code, pickled apart so that it leaves alone the classes that the actor already has."""

    data: bytes


@dataclass(frozen=True)
class Filling:
    part: int
    reader: Any
    header: dict[str, Any]
    bindings: Packed
    externals: Sequence[object]
    map_location: Any
    address: Address


def arrive(instance: Any) -> None:
    """Answers once the actor has started and its class has been imported."""


def fill(instance: Any, filling: Filling) -> bool:
    """Says whether there are hooks to run."""
    global _decoded
    with ledger.frozen(), limit(filling.address.timeout), ExitStack() as cleanup:
        reader = filling.reader
        if not isinstance(reader, codec.MemoryReader) and not reader.reachable():
            line = cleanup.enter_context(filling.address.dial_or_explain("download", filling.part))
            reader = Download(line, reader.sizes)
        _decoded = codec.decode(
            reader,
            filling.header,
            _unpacked(filling.bindings).arrived(),
            externals=[_unpacked(external) for external in filling.externals],
            into=instance,
            map_location=filling.map_location,
            progress=cleanup.enter_context(Pulse(filling.address)),
        )
        ledger.fault = None
    return _decoded.has_hooks


def _unpacked(value: object) -> Any:
    return internals.loads_keeping_classes(value.data) if isinstance(value, Packed) else value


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
