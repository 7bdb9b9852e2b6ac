"""The second half of each round of a cut: the actors that are idle capture their state."""

from collections.abc import Callable
from contextlib import ExitStack

from snapshot import codec
from snapshot.actors import transfer
from snapshot.actors.channel.connection import Listener
from snapshot.actors.save import upload
from snapshot.actors.save.agent import CaptureRequest, Version
from snapshot.actors.save.holding import HoldPolicy
from snapshot.actors.save.nodes import EncodedNode, Key
from snapshot.actors.save.peers import Peer, Peers
from snapshot.actors.save.quiescence import RESTLESS, Quiescence, answer_time
from snapshot.core import progress
from snapshot.pipeline.sink import SaveSink
from snapshot.program import exclusions
from snapshot.program.baseline import Baseline, Unverified
from snapshot.program.verifier import Verifier
from snapshot.storage import Part


class CaptureRound:
    """Asks the idle actors for their state, and owns the connections that this takes."""

    def __init__(self, sink: SaveSink, cleanup: ExitStack, baseline: Baseline | None) -> None:
        self._verifier = Verifier(baseline)
        self._program_state: frozenset[Unverified] = frozenset()
        self._deadline = sink.deadline
        listener = Listener(sink.deadline)
        sink.on_close(listener.close)  # Background writes report after the cut has ended.
        self.receiver = upload.PartReceiver(sink, listener)
        self.peers = Peers(listener, HoldPolicy(sink.deadline))
        self.quiescence = Quiescence(self.peers, sink.deadline)
        self._settings = transfer.EncodeEnvironment.here()
        self._by_value: frozenset[codec.NameClaim] = frozenset()
        self._delivered: dict[Key, object] = {}
        """The latest payload of each node, be it of use or not."""
        cleanup.callback(self.peers.close)
        cleanup.callback(self.quiescence.close)

    def request(self, member: Peer, keys: list[Key], wanted: bool) -> None:
        """With no keys, the actor only confirms that it has not moved."""
        assert member.status is not None
        how = self.receiver.delivery(wanted)
        request = CaptureRequest(
            member.status.version,
            tuple(keys),
            how,
            self._settings,
            self._by_value,
            self._program_state,
            tuple(exclusions.patterns),
            {key: part for key in keys if isinstance(part := self._delivered.get(key), Part)},
        )
        self.peers.ask(member, request if keys else None)

    def gather(
        self, members: list[Peer], keep: Callable[[Key, EncodedNode, Version], None]
    ) -> bool:
        """Wait for the replies to `request`. Says whether each actor was as it had been."""
        self._deadline.touch()
        unmoved = 0
        while waiting := [member for member in members if member.question is not None]:
            for member, reply in self.peers.answers(waiting, answer_time(len(members))):
                self._deadline.touch()
                before, member.status = member.status, reply.status
                for key, encoded in reply.encoded_nodes.items():
                    self.receiver.discard(self._delivered.get(key))
                    self._delivered[key] = encoded.payload
                encoded_nodes = {
                    k: p for k, p in reply.encoded_nodes.items() if self._names_hold(p, member)
                }
                for key, encoded in encoded_nodes.items():
                    keep(key, encoded, reply.status.version)
                ordered = len(member.request.keys) if member.request else 0
                if (
                    before
                    and before.version == reply.status.version
                    and len(encoded_nodes) == ordered
                ):
                    unmoved += 1
                elif before and before.version != reply.status.version:
                    member.trouble = RESTLESS
                    self.peers.holds.begin()
                else:
                    member.trouble = "had to be captured again and again"
            late = [member for member in waiting if member.question is not None]
            progress.waiting_for(member.path for member in late)
            if late:
                if self._deadline.expired:
                    raise self.quiescence.error(members, "capturing the actors")
                self.peers.call_in(late)
        return unmoved == len(members) and not self.quiescence.busy(members)

    def _names_hold(self, encoded: EncodedNode, member: Peer) -> bool:
        """An actor cannot tell what the main script has. What it lacks goes by value next round."""
        told = member.request.by_value if member.request else frozenset()
        missing = codec.refuted(encoded.claims) - told
        self._by_value |= missing
        # Nor can it tell a value that the run changed before it was sent one from a constant.
        state = self._verifier.state_among(encoded.unverified)
        self._program_state |= state
        return not missing and not state
