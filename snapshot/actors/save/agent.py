"""The actor's side of a cut: it reports how busy it is, and captures its state when told."""

from dataclasses import dataclass, field, replace
from typing import Any

from snapshot import codec
from snapshot.actors import class_registry, transfer
from snapshot.actors.options import own_options
from snapshot.actors.runtime import control, outgoing
from snapshot.actors.runtime.state import runtime
from snapshot.actors.save import set_aside
from snapshot.actors.save.nodes import HELD, ActorSpec, EncodedNode, Key, encode_node
from snapshot.actors.save.upload import PartSender
from snapshot.core.catalog import Kind
from snapshot.program import process
from snapshot.program.baseline import Unverified
from snapshot.ray_compat import (
    actor_creation,
    this_worker,
)
from snapshot.storage import Part

Version = tuple[bytes, int, int]
"""Equal twice only if the actor has done nothing in between that a cut can see."""


@dataclass(frozen=True)
class ActorStatus:
    """How busy an actor is, as it tells the saver."""

    version: Version
    running: tuple[str, ...]
    """Its methods that are neither finished nor parked."""
    parked: bool
    """Something of it waits at a safepoint."""
    parked_tasks: frozenset[bytes]
    """The task ids of the Ray calls that do."""
    loop_is_blocked: bool
    """It is parked with its event loop blocked, so calls to it wait."""
    unfinished: dict[bytes, outgoing.Unfinished]
    fault: str | None
    latest_method: str
    """That of the call which began last."""


@dataclass(frozen=True)
class CaptureRequest:
    """Capture these nodes, provided that the actor is idle and still at `version`."""

    version: Version
    keys: tuple[Key, ...]
    delivery: PartSender
    settings: transfer.EncodeEnvironment
    by_value: frozenset["codec.NameClaim"]
    """Code that looks like the main script's from here, but has no name there."""
    program_state: frozenset[Unverified]
    """Values that actors could not tell from code, and that differ from the driver's."""
    exclusions: tuple[str, ...]
    earlier: dict[Key, Part]
    """What earlier rounds have written of these nodes."""


@dataclass(frozen=True)
class CaptureReply:
    """An actor's status, and the nodes that it captured if it was asked and had not moved."""

    status: ActorStatus
    encoded_nodes: dict[Key, EncodedNode] = field(default_factory=dict)


def status() -> ActorStatus:
    # In this order: what starts after the version is read shows in the next one, and what a call
    # sends before it ends is on record by then.
    version = (runtime.incarnation, runtime.started, runtime.outgoing.sent)
    calls = runtime.calls()
    parked = set(runtime.resting())
    return ActorStatus(
        version,
        running=tuple(call.method for call in calls if call not in parked),
        parked=bool(parked),
        parked_tasks=frozenset(call.task.binary() for call in parked if not call.adopted),
        loop_is_blocked=any(call.blocks_loop for call in parked),
        unfinished=runtime.outgoing.unfinished(),
        fault=runtime.fault,
        latest_method=runtime.latest_method,
    )


def serve_request(instance: Any, request: CaptureRequest | None) -> CaptureReply:
    if request is None:
        return CaptureReply(status())
    with runtime.frozen(), request.settings.applied():
        now = status()
        if now.running or now.version != request.version:
            return CaptureReply(now)
        baseline = runtime.program_baseline(instance, request.exclusions)
        baseline.mark_as_state(request.program_state)
        own = encode_node(
            instance, baseline, in_place=True, generators=True, by_value=request.by_value
        )
        own.unverified = frozenset(baseline.unverified)
        own.spec = spec = _spec(instance, now)
        own.settings = process.capture_actor(instance)
        own.set_aside = set_aside.own_actor.holds(instance)
        shared = {link.key: link.target for link in own.links if link.key[0] in HELD}
        encoded_nodes = {
            key: own
            if key[0] is Kind.ACTOR
            else encode_node(shared[key], is_held=True, by_value=request.by_value)
            for key in request.keys
            if key[0] is Kind.ACTOR or key in shared
        }
        for key, encoded in encoded_nodes.items():
            blobs, earlier = encoded.payload, request.earlier.get(key)
            encoded.payload = None if encoded.problems else request.delivery.deliver(blobs, earlier)
            # Only a recovery needs the driver to hold shared objects themselves.
            unsent = (Kind.BUFFER,) if spec.declaration and spec.declaration.recover else HELD
            encoded.links = [
                replace(link, target=None) if link.key[0] in unsent else link
                for link in encoded.links
            ]
        return CaptureReply(now, encoded_nodes)


def _spec(instance: Any, now: ActorStatus) -> ActorSpec:
    options = own_options()
    if control.is_registered(instance):
        guarantee = "safepoint" if now.parked else "cut"
    elif actor_creation.is_async(type(instance)):
        guarantee = "between-awaits"
    elif this_worker.own_max_concurrency() > 1 or actor_creation.has_concurrency_groups(
        type(instance)
    ):
        guarantee = "unguarded"
    else:
        guarantee = "between-calls"
    name, declaration = (
        class_registry.own_name(instance),
        class_registry.actor_declaration(instance),
    )
    return ActorSpec.of(name, type(instance), options, guarantee, declaration)
