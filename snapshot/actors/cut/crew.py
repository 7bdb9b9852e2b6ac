"""What a cut needs once it meets an actor, and the wave that captures the actors."""

from collections.abc import Callable
from contextlib import ExitStack

from snapshot import codec
from snapshot.actors import outbox, rules
from snapshot.actors.cut import delivery
from snapshot.actors.cut.pieces import Key, Piece
from snapshot.actors.cut.roster import Member, Roster
from snapshot.actors.cut.settling import Settler, tick
from snapshot.actors.cut.visit import Order, Version
from snapshot.actors.line import Switchboard
from snapshot.sinks import Sink


class Crew:
    def __init__(self, sink: Sink, cleanup: ExitStack) -> None:
        self._deadline = sink.deadline
        switchboard = Switchboard(sink.deadline)
        sink.on_close(switchboard.close)  # Background writes report after the cut has ended.
        self.reception = delivery.Reception(sink, switchboard)
        self.roster = Roster(switchboard)
        self.settler = Settler(self.roster, sink.deadline)
        self._adapters = rules.pack_adapters()
        self._by_value: frozenset[codec.NameClaim] = frozenset()
        cleanup.callback(self.roster.close)
        cleanup.callback(self.settler.close)
        cleanup.enter_context(outbox.other_threads_held())

    def order(self, member: Member, keys: list[Key], wanted: bool) -> None:
        """With no keys, the actor only confirms that it has not moved."""
        assert member.status is not None
        how = self.reception.delivery(wanted)
        order = Order(member.status.version, tuple(keys), how, self._adapters, self._by_value)
        self.roster.ask(member, order if keys else None)

    def gather(self, members: list[Member], keep: Callable[[Key, Piece, Version], None]) -> bool:
        """Wait for the replies to `order`. Says whether each actor was as it had been."""
        self._deadline.touch()
        unmoved = 0
        while waiting := [member for member in members if member.question is not None]:
            for member, reply in self.roster.answers(waiting, tick(len(members))):
                self._deadline.touch()
                before, member.status = member.status, reply.status
                pieces = {k: p for k, p in reply.pieces.items() if self._names_hold(p, member)}
                for key, piece in pieces.items():
                    keep(key, piece, reply.status.version)
                ordered = len(member.order.keys) if member.order else 0
                if before and before.version == reply.status.version and len(pieces) == ordered:
                    unmoved += 1
                else:
                    member.trouble = "kept starting new calls"
            if late := [member for member in waiting if member.question is not None]:
                if self._deadline.expired:
                    raise self.settler.error(members, "capturing the actors")
                self.roster.call_in(late)
        return unmoved == len(members) and not self.settler.busy(members)

    def _names_hold(self, piece: Piece, member: Member) -> bool:
        """An actor cannot tell what the main script has. What it lacks goes by value next round."""
        told = member.order.by_value if member.order else frozenset()
        missing = codec.refuted(piece.claims) - told
        self._by_value |= missing
        return not missing
