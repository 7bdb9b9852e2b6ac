"""The consistent cut: captures every actor as it was at one instant.

Each actor is seen twice, idle and at the same version, and every first sight comes before every
second. So there was an instant at which none ran and no call was on its way, and each state is
the state of that instant. A cut that fails goes round again, with outside calls held back.
"""

import time
import traceback
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from itertools import count

from snapshot.actors import callers_group
from snapshot.actors.class_lookup import find_code
from snapshot.actors.recovery import records
from snapshot.actors.runtime import control
from snapshot.actors.save import ref_values, upload
from snapshot.actors.save.agent import Version
from snapshot.actors.save.capture_round import CaptureRound
from snapshot.actors.save.graph import NodeGraph, Reached, located
from snapshot.actors.save.nodes import ActorSpec, EncodedNode, Key, encode_own_node
from snapshot.actors.save.peers import Peer
from snapshot.core.catalog import Kind
from snapshot.core.deadline import Deadline
from snapshot.errors import ROOT as ROOT_PATH
from snapshot.errors import BusyError, Problem, UnserializableError
from snapshot.pipeline.captured import Captured
from snapshot.pipeline.sink import PartFuture, SaveSink
from snapshot.program.baseline import Baseline
from snapshot.ray_compat import (
    actor_handles,
    gcs,
    this_worker,
)

_FEWEST_ROUNDS = 8
"""However slow the rounds are, a cut gets this many before its time counts as wasted."""


def capture(
    obj: object, sink: SaveSink, generators: bool, baseline: Baseline | None, in_place: bool = False
) -> Captured:
    """Give the sink the state of `obj` and of all that it reaches."""
    try:
        options = {"baseline": baseline, "generators": generators, "in_place": in_place}
        return _ConsistentCut(NodeGraph(_encode_root(obj, sink, options)), sink, baseline).take()
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # An error that is kept must keep no actor.
        raise


def _encode_root(obj: object, sink: SaveSink, options: Mapping[str, object]) -> EncodedNode:
    root = encode_own_node(obj, on_array=sink.on_array, **options)
    sink.root_blobs = root.payload
    return root


class _ConsistentCut:
    """One save's rounds of waiting and capturing, until every node is of the same instant."""

    def __init__(self, graph: NodeGraph, sink: SaveSink, baseline: Baseline | None) -> None:
        self._graph, self._sink, self._baseline = graph, sink, baseline
        self._cleanup = ExitStack()
        self._capture_round: CaptureRound | None = None
        self._problems = dict.fromkeys(graph.encoded_nodes[Kind.ROOT, None].problems)
        self._versions: dict[Key, Version] = {}
        self._loose: set[Key] = set()
        """Captured nodes that can change unseen: plain actors and shared objects."""
        self._moment: dict[bytes, Version] = {}
        self._written_here: dict[Key, PartFuture] = {}
        self._caught_up: set[Key] = set()

    def take(self) -> Captured:
        with self._cleanup:
            try:
                self._go_round()
            except BusyError:
                if not self._problems:
                    raise
            reached = self._graph.walk()
            problems = [
                *self._problems,
                *self._deaths(reached),
                *self._graph.name_problems(reached),
            ]
        if problems:
            raise UnserializableError(problems, self._graph.losses(reached))
        receiver = self._capture_round.receiver if self._capture_round else None
        catalog, futures = self._graph.catalog(lambda p: upload.future_for(p, self._sink, receiver))
        if receiver:
            receiver.start_writes()
        self._sink.flush()
        live = records.LiveNodes(catalog, self._graph.live_nodes(), partial(find_code, catalog))
        actor_ids = frozenset(node.key[1] for node in reached if node.kind is Kind.ACTOR)
        aside = frozenset[bytes]().union(*(n.set_aside for n in self._graph.encoded_nodes.values()))
        return Captured(catalog, futures, live.publish, actor_ids, aside, live.built)

    def _go_round(self) -> None:
        patience = Deadline(self._sink.deadline.timeout)
        for rounds in count(1):
            if self._round() and not self._await_overtaken_calls():
                return
            if rounds >= _FEWEST_ROUNDS and patience.expired and self._capture_round:
                members = list(self._capture_round.peers.everyone)
                raise self._capture_round.quiescence.error(
                    members, "waiting for the actors to stay idle"
                )

    def _round(self) -> bool:
        """Says whether the cut is complete."""
        reached = self._graph.walk()
        self._settle(reached)
        self._forget_loose_if_moved(reached)
        shared = [n for n in reached if n.kind is Kind.SHARED and n.key not in self._loose]
        encoded = self._graph.encoded_nodes
        shared += [n for n in reached if n.kind is Kind.BUFFER and n.key not in encoded]
        complete = steady = self._capture(reached, shared)
        seen = {node.key for node in reached}
        while steady and (found := [n for n in self._graph.walk() if n.key not in seen]):
            seen.update(node.key for node in found)
            complete = False  # They have not been seen twice together with the others.
            self._settle(found)
            steady = self._capture(found, [])
        # Any holder can write to shared memory, so all must be seen idle after it was read.
        return complete and not (shared and self._capture_round)

    def _await_overtaken_calls(self) -> bool:
        """The capture of a plain out-of-order actor may have passed this process's earlier calls.

        Says whether there is such an actor, which must then be captured again.
        """
        found = [
            node
            for node in self._graph.walk()
            if node.kind is Kind.ACTOR and node.key not in self._caught_up
            if (encoded := self._graph.encoded_nodes.get(node.key)) and (spec := encoded.spec)
            if spec.guarantee == "between-calls"
            and spec.options.get("allow_out_of_order_execution")
        ]
        deadline = self._sink.deadline
        for node in found:
            while node.key[1] in this_worker.unfinished_tasks().values():
                if deadline.expired:
                    raise BusyError(
                        f"the out-of-order actor at {node.path or ROOT_PATH} still had calls on "
                        f"their way after {deadline}: wait for those before saving"
                    )
                time.sleep(0.01)
            deadline.touch()
            self._caught_up.add(node.key)
            self._versions.pop(node.key, None)
        return bool(found)

    def _members(self, nodes: list[Reached]) -> dict[Key, Peer]:
        actors = [node for node in nodes if node.kind is Kind.ACTOR]
        own = this_worker.own_actor_id()
        for node in actors:
            if node.key[1] == own:
                reason = "it is the actor that is saving: save from outside, or make it transient"
                self._problems[Problem(node.path, "ActorHandle", reason)] = None
        return {
            node.key: self._actors().peers.member(node.target, node.path)
            for node in actors
            if node.key[1] != own
        }

    def _actors(self) -> CaptureRound:
        """Made on first need: a graph without actors or refs needs no cluster."""
        if self._capture_round is None:
            self._capture_round = CaptureRound(self._sink, self._cleanup, self._baseline)
        return self._capture_round

    def _settle(self, nodes: list[Reached]) -> None:
        members = list(self._members(nodes).values())
        missing = [
            n for n in nodes if n.kind is Kind.REF and n.key not in self._graph.encoded_nodes
        ]
        if members or missing:
            endless = self._actors().quiescence.settle(members, {n.target: n.path for n in missing})
            for node in missing:
                if node.target in endless:
                    reason = "it belongs to a call that loops, so it is never ready: drop it"
                    self._keep(node, ref_values.refusal(reason))

    def _forget_loose_if_moved(self, reached: list[Reached]) -> None:
        moment = {
            member.identity: member.status.version
            for member in self._members(reached).values()
            if member.status and control.is_registered(member.handle)
        }
        if moment != self._moment:
            self._moment = moment
            for key in self._loose:
                self._versions.pop(key, None)
            self._loose.clear()

    def _capture(self, nodes: list[Reached], shared: list[Reached]) -> bool:
        """Capture what is missing or out of date. Says whether no actor had moved."""
        members = {key: m for key, m in self._members(nodes).items() if not m.death}
        held: dict[Key, list[Key]] = {}
        for node in shared:
            held.setdefault(node.holder, []).append(node.key)
        for key, member in members.items():
            assert member.status is not None
            keys = [key] * (self._versions.get(key) != member.status.version) + held.get(key, [])
            self._actors().request(member, keys, wanted=not self._problems)
        for node in nodes:
            if node.key not in self._graph.encoded_nodes and (encoded := self._encode_here(node)):
                self._keep(node, encoded)
        for node in shared:
            if node.holder[0] is not Kind.ACTOR:
                self._keep(node, encode_own_node(node.target, is_held=True), flush=True)
        if not members:
            return True
        by_key = {node.key: node for node in nodes}
        return self._actors().gather(
            list(members.values()),
            lambda key, encoded, version: self._keep(by_key[key], encoded, version=version),
        )

    def _encode_here(self, node: Reached) -> EncodedNode | None:
        """Capture what never changes, and needs no actor."""
        if node.kind is Kind.REF:
            return ref_values.capture(node.target, node.path, self._sink.deadline.timeout)
        if node.kind is Kind.ACTOR_CLASS:
            return EncodedNode(spec=node.target)
        if node.kind is Kind.PLACEMENT_GROUP:
            options = gcs.placement_group_options(bytes.fromhex(node.key[1]))
            if options is None:
                return EncodedNode(
                    problems=[Problem("", "PlacementGroup", "it was removed: drop it")]
                )
            spec = ActorSpec("", options, "", None)
            return EncodedNode(spec=spec, settings=callers_group.mark(node.key[1]))
        return None

    def _keep(
        self,
        node: Reached,
        encoded: EncodedNode,
        *,
        version: Version | None = None,
        flush: bool = False,
    ) -> None:
        self._graph.encoded_nodes[node.key] = encoded
        self._problems.update(dict.fromkeys(located(encoded.problems, node.path)))
        if node.kind is Kind.ACTOR and version:
            self._versions[node.key] = version
        elif isinstance(encoded.payload, list) and not self._problems:
            if flush:
                earlier = self._written_here.get(node.key)
                encoded.payload = self._sink.add_now(encoded.payload, earlier)
                self._written_here[node.key] = encoded.payload
            else:
                encoded.payload = self._sink.add(encoded.payload)
        plain = node.kind is Kind.ACTOR and not control.is_registered(node.target)
        if plain or node.kind is Kind.SHARED:
            self._loose.add(node.key)

    def _deaths(self, reached: list[Reached]) -> list[Problem]:
        members, paths = self._members(reached), {node.key: node.path for node in reached}
        return [
            Problem(
                paths[key], actor_handles.class_name_of(m.handle), f"the actor is dead: {m.death}"
            )
            for key, m in members.items()
            if m.death
        ]
