"""The actor's side of a cut: it reports how busy it is, and captures its state when told."""

from dataclasses import dataclass, field, replace
from typing import Any

from snapshot import codec
from snapshot.actors import classes, control, internals, ledger, outbox, rules
from snapshot.actors.cut.delivery import Delivery
from snapshot.actors.cut.pieces import Key, Piece, Portrait, encode_piece
from snapshot.actors.editions import Edition
from snapshot.actors.options import own_options
from snapshot.catalog import Kind
from snapshot.deadline import limit

Version = tuple[bytes, int, int]
"""Equal twice only if the actor has done nothing in between that a cut can see."""


@dataclass(frozen=True)
class Status:
    version: Version
    running: tuple[str, ...]
    """Its methods that are neither finished nor parked."""
    parked: bool
    """Something of it waits at a safepoint."""
    excused: frozenset[bytes]
    """The task ids of the Ray calls that do."""
    deaf: bool
    """It is parked with its event loop blocked, so calls to it wait."""
    unfinished: dict[bytes, outbox.Unfinished]
    fault: str | None


@dataclass(frozen=True)
class Order:
    """Capture these nodes, provided that the actor is idle and still at `version`."""

    version: Version
    keys: tuple[Key, ...]
    delivery: Delivery
    adapters: tuple[rules.PackedAdapter, ...]
    by_value: frozenset["codec.NameClaim"]
    """Code that looks like the main script's from here, but has no name there."""


@dataclass(frozen=True)
class Reply:
    status: Status
    pieces: dict[Key, Piece] = field(default_factory=dict)


def status() -> Status:
    # In this order: what starts after the version is read shows in the next one, and what a call
    # sends before it ends is in the outbox by then.
    version = (ledger.INCARNATION, ledger.started, outbox.sent)
    calls = ledger.calls()
    parked = set(ledger.resting())
    return Status(
        version,
        running=tuple(call.method for call in calls if call not in parked),
        parked=bool(parked),
        excused=frozenset(call.task.binary() for call in parked if not call.adopted),
        deaf=any(call.blocks_loop for call in parked),
        unfinished=outbox.unfinished(),
        fault=ledger.fault,
    )


def visit(instance: Any, order: Order | None) -> Reply:
    if order is None:
        return Reply(status())
    with ledger.frozen(), limit(order.delivery.address.timeout):
        now = status()
        if now.running or now.version != order.version:
            return Reply(now)
        rules.install_adapters(order.adapters)
        own = encode_piece(instance, in_place=True, generators=True, by_value=order.by_value)
        own.portrait = portrait = _portrait(instance, now)
        shared = {link.key: link.target for link in own.links if link.key[0] is Kind.SHARED}
        pieces = {
            key: own if key[0] is Kind.ACTOR else encode_piece(shared[key], by_value=order.by_value)
            for key in order.keys
            if key[0] is Kind.ACTOR or key in shared
        }
        for piece in pieces.values():
            piece.payload = None if piece.problems else order.delivery.deliver(piece.payload)
            if not (portrait.traits and portrait.traits.recover):
                # Only a recovery needs the driver to hold shared objects themselves.
                piece.links = [
                    replace(link, target=None) if link.key[0] is Kind.SHARED else link
                    for link in piece.links
                ]
        return Reply(now, pieces)


def _portrait(instance: Any, now: Status) -> Portrait:
    options = own_options()
    if control.is_registered(instance):
        guarantee = "safepoint" if now.parked else "cut"
    elif internals.is_async(type(instance)):
        guarantee = "between-awaits"
    elif internals.own_max_concurrency() > 1 or internals.has_concurrency_groups(type(instance)):
        guarantee = "unguarded"
    else:
        guarantee = "between-calls"
    name, traits = classes.own_name(instance), classes.traits_of(instance)
    edition = Edition.of(type(instance)) if "<locals>" in name and not traits else None
    return Portrait(name, options, guarantee, traits, edition)
