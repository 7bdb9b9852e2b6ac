"""Brings a graph of actors back.

First everything that can be checked is. Then every actor starts empty, so that all handles exist
and cycles need no order; each is filled; hooks run; generators are set. Any failure ends what was
started.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import ray
from ray.actor import ActorClass

from snapshot import codec
from snapshot.actors import callers_group, class_registry, constructor
from snapshot.actors.channel.blob_transfer import serve_downloads
from snapshot.actors.channel.connection import Listener
from snapshot.actors.decorator_options import DecoratorOptions
from snapshot.actors.options import UNSET, from_plain, group_of
from snapshot.actors.preload.plan import Preloading
from snapshot.actors.restore import agent, ordering, preflight, ref_values
from snapshot.actors.restore.buffers import RestoredBuffers
from snapshot.actors.restore.phases import run_phase
from snapshot.actors.restore.process_groups import ProcessGroups
from snapshot.actors.restore.reuse import KeptActors, ReachedActor
from snapshot.actors.runtime import control
from snapshot.actors.transfer import PackedCode
from snapshot.core import actor_resources
from snapshot.core.catalog import Kind
from snapshot.core.deadline import Deadline
from snapshot.errors import ROOT, Notice, RestoreError
from snapshot.pipeline.info import ActorInfo
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import exclusions, process
from snapshot.program.restoring import Destination
from snapshot.ray_compat import (
    actor_classes,
    actor_creation,
    actor_handles,
    gcs,
    if_imported,
)

_DYING_SECONDS = 10.0
_NEED_NO_CLUSTER = (Kind.ROOT, Kind.SHARED, Kind.BUFFER, Kind.ACTOR_CLASS)


@dataclass(frozen=True)
class ResolvedCode:
    """Today's code for a snapshot, by the number of the node that needs it."""

    bindings: dict[int, "codec.Bindings"]
    classes: dict[int, ActorClass]


@dataclass
class Restore:
    """One load of the nodes that `start` reaches."""

    source: LoadSource
    options: LoadOptions
    code: ResolvedCode
    start: int = 0
    """The node that is decoded in this process, and from which the rest are reached."""
    built: dict[int, Any] = field(default_factory=dict)
    """What stands for each node: a handle, a ref, a class, a group or a shared object."""
    destination: Destination = field(default_factory=Destination)
    reuse: KeptActors | None = None

    def __post_init__(self) -> None:
        self._nodes = self.source.catalog.nodes
        self._deadline = Deadline(self.options.timeout)
        self._heights = ordering.heights(self.source.catalog, self.start, self.built)
        del self._heights[self.start]
        self._actors = self._of_kind(Kind.ACTOR)
        self._ranks = ProcessGroups(self.source.catalog, self._actors, is_recovery=self.start != 0)
        self._buffers = RestoredBuffers(self.source.catalog, self.built, self.options.timeout)
        self._packed: dict[int, PackedCode] = {}
        self._kept: set[int] = set()
        self._given: dict[int, Mapping[str, Any]] = {}
        self._notices: list[Notice] = []

    def run(
        self, into: object = None, announce: Callable[[], None] = lambda: None
    ) -> codec.Decoded:
        """The caller's generators are left to it. `announce` runs last, while `built` is whole."""
        try:
            with ExitStack() as undo:
                self._start_all(undo)
                decoded = self._fill_all(into)
                self._notify()
                announce()
                if self.destination.survivors is not None:
                    self.destination.survivors |= self.built
                undo.pop_all()
                return decoded
        finally:
            self.built.clear()  # A traceback may keep this object.
            self._buffers.addresses.clear()
            self.reuse = None

    def _notify(self) -> None:
        decorators = DecoratorOptions()
        for n in self._actors:
            self._notices += decorators.notices(self._nodes[n], self.built[n], self._given[n])
        if self.options.resume:
            self.options.resume.notify(self._notices)

    def _of_kind(self, kind: Kind) -> list[int]:
        return [number for number in self._heights if self._nodes[number].kind is kind]

    def _start_all(self, undo: ExitStack) -> None:
        self.built |= {n: self.code.classes[n] for n in self._of_kind(Kind.ACTOR_CLASS)}
        chosen = {number: self._options_for(number) for number in self._actors}
        if all(self._nodes[number].kind in _NEED_NO_CLUSTER for number in self._heights):
            return
        if if_imported.uses_client():
            raise RestoreError(if_imported.CLIENT)
        if not ray.is_initialized():
            ray.init()  # As the first `.remote()` of a new run would.
        gcs.check_that_it_answers()
        groups = {*self._of_kind(Kind.PLACEMENT_GROUP), *map(group_of, chosen.values())}
        groups -= {None, *self.built}
        groups -= self._join_callers_group(groups, chosen)
        requests = {
            number: _resource_request(self._nodes[number].path, each)
            for number, each in chosen.items()
        }
        requests |= {number: self._group_request(number) for number in groups}
        if self.reuse:
            self._keep_live(self.reuse, chosen, requests)
        elif survivors := self.destination.survivors:
            self._kept = set(survivors)
            self.built |= survivors
        needed = [request for number, request in requests.items() if number not in self._kept]
        preflight.check(needed, self._deadline, is_rollback=self.destination.survivors is not None)
        for number in groups - self._kept:
            self.built[number] = gcs.create_placement_group(**self._nodes[number].options)
            undo.callback(gcs.remove_placement_group, self.built[number])
        started: list[Any] = []
        undo.callback(end_actors, started)
        preloading = Preloading() if self.options.preload else None
        for number in sorted(chosen.keys() - self._kept):
            options = from_plain(chosen[number], self.built.__getitem__)
            if preloading:
                cls = actor_classes.user_class(self.code.classes[number])
                options = preloading.options(self._nodes[number], cls, options)
            self.built[number] = constructor.start_empty(self.code.classes[number], options)
            started.append(self.built[number])
        if preloading:
            is_rollback = self.destination.survivors is not None
            preloading.report(0 if is_rollback else len(chosen.keys() & self._kept))

    def _join_callers_group(self, groups: set[int], chosen: dict[int, dict[str, Any]]) -> set[int]:
        if self.source.locator is None:  # A clone lives beside its original.
            return set()
        takes_over = bool(self.options.resume or self.reuse)
        joined = callers_group.choose(self._nodes, groups, chosen.values(), takes_over)
        self.built |= joined
        if self.reuse:
            self.reuse.kept |= joined
        return set(joined)

    def _keep_live(
        self,
        reuse: KeptActors,
        chosen: dict[int, dict[str, Any]],
        requests: dict[int, preflight.ResourceRequest],
    ) -> None:
        """Match nodes with live actors, and end those that are in the way of the others."""
        catalog, prefix = self.source.catalog, self.options.select or ""
        wanted = {n: self._nodes[n].path.removeprefix(prefix).removeprefix(".") for n in requests}

        def fits(number: int, live: ReachedActor) -> bool:
            names = (
                self._nodes[number].class_name,
                class_registry.name_of(self.code.classes[number]),
            )
            options = self._with_defaults(number, live.options)
            return live.class_name in names and reuse.same_options(chosen[number], options)

        def unmatched() -> list[preflight.ResourceRequest]:
            return [request for number, request in requests.items() if number not in reuse.kept]

        reuse.match(catalog, wanted, fits, anywhere=False)
        if self.destination.is_fresh or not preflight.fit_now(unmatched()):
            reuse.match(catalog, wanted, fits, anywhere=True)
        self._kept = set(reuse.kept)
        self.built |= reuse.kept
        taken = {wanted[number] for number in wanted.keys() - self._kept}
        names = {request.options.get("name") for request in unmatched()} - {None}
        replaced = [
            live
            for live in reuse.actors
            if self.destination.is_fresh or live.path in taken or live.options.get("name") in names
        ]
        if replaced:
            freed = [_resource_request(live.path, live.options) for live in replaced]
            preflight.check_in_place_of(unmatched(), freed, self._deadline)
            self.destination.touched = True
            end_actors([live.handle for live in replaced])

    def _with_defaults(self, number: int, options: Mapping[str, Any]) -> dict[str, Any]:
        defaults = actor_creation.default_options(self.code.classes[number])
        if not self._nodes[number].declared:
            defaults |= {name: value for name, value in UNSET.items() if name in defaults}
        # Concurrency groups belong to the class.
        ignored = ("concurrency_groups", "get_if_exists")
        return {
            name: value for name, value in (defaults | dict(options)).items() if name not in ignored
        }

    def _options_for(self, number: int) -> dict[str, Any]:
        node, given = self._nodes[number], self.options.actor_options
        if callable(given):
            given = given(ActorInfo.of(node, self.source.part_sizes))
        if not isinstance(given, Mapping | None):
            raise TypeError(f"actor_options gave {given!r} for {node.path or ROOT}, not a dict")
        self._given[number] = given or {}
        options = self._with_defaults(number, {**node.options, **(given or {})})
        if given:
            try:
                actor_creation.check_options({**options, **_without_plain_strategy(options)})
            except (TypeError, ValueError) as error:
                raise type(error)(f"actor_options for {node.path or ROOT}: {error}") from None
        return options

    def _group_request(self, number: int) -> preflight.ResourceRequest:
        node = self._nodes[number]
        return preflight.ResourceRequest(
            node.path, node.options, node.options["bundles"], is_group=True
        )

    def _fill_all(self, into: object) -> "codec.Decoded":
        for number in ordering.values_in_order(self.source.catalog, list(self._heights)):
            decoded, kind = self._decode(number), self._nodes[number].kind
            if kind in (Kind.SHARED, Kind.BUFFER):
                self.built[number] = decoded.finish()
            else:
                self.built[number] = ref_values.revive(decoded.value, kind is Kind.FAILED_REF)
            self._notices += decoded.new_attributes.notices()
            self._buffers.note(number)
        self._buffers.put_the_rest()
        hooked = self._fill_actors() if self._actors else []
        decoded = self._decode(self.start, into)
        # An actor's hook may call those that it holds, so theirs run first.
        for _, level in groupby(sorted(hooked, key=self._heights.__getitem__), self._heights.get):
            self._in_actors(
                "running after_restore()", level, agent.run_hooks, lambda _: self.options.timeout
            )
        if into is None:
            decoded.finish(rng=False)
        finished = self._in_actors("setting generators", self._actors, agent.finish)
        of_processes = {number: finished[number][0] for number in self._actors}
        self.destination.notices += process.merged(self.source.catalog, of_processes)
        self._notices += [notice for number in self._actors for notice in finished[number][1]]
        return decoded

    def _decode(self, number: int, into: object = None) -> "codec.Decoded":
        node = self._nodes[number]
        decode = self.destination.decode if number == self.start else codec.decode
        return decode(
            self.source.reader_of(number),
            dict(node.header),
            self.code.bindings[number],
            externals=[self.built[link] for link in node.links],
            into=into,
            map_location=self.options.map_location,
            path=node.path,
        )

    def _fill_actors(self) -> list[int]:
        """Returns those that have hooks."""
        self._in_actors("starting", self._actors, agent.arrive)
        self.destination.touched |= bool(self._kept)
        self.destination.notices += self._ranks.notices()
        self._ranks.join(self._in_actors, self.options)
        kept = ordering.kept_alive(self.source.catalog, self.start)
        with closing(Listener(self._deadline)) as listener:
            listener.handlers["download"] = serve_downloads(self.source.reader, self._deadline)

            def order(number: int) -> agent.FillRequest:
                node = self._nodes[number]
                assert node.part is not None
                externals = [self._buffers.addresses.get(n, self.built[n]) for n in node.links]
                for place, link in enumerate(node.links):
                    # A strong handle here could close a cycle, and its actors would never end.
                    if place in node.weak and (link in kept or link == number):
                        loan = actor_handles.lend_handle(externals[place])
                        externals[place] = actor_handles.borrow_handle(loan)
                return agent.FillRequest(
                    node.part,
                    self.source.reader(node.part),
                    dict(node.header),
                    self._pack(self.code.bindings[number]),
                    [self._pack(e) if isinstance(e, ActorClass) else e for e in externals],
                    self.options.map_location,
                    listener.address,
                    number in self._kept,
                    tuple(exclusions.patterns),
                    node.settings,
                    node.path,
                    actor_resources.overrides(),
                    has_joined=number in self._ranks,
                )

            hooks = self._in_actors("reading state", self._actors, agent.fill, order)
        return [number for number in self._actors if hooks[number]]

    def _pack(self, code: object) -> PackedCode:
        if id(code) not in self._packed:
            self._packed[id(code)] = PackedCode.of(code)
        return self._packed[id(code)]

    def _in_actors(
        self,
        phase: str,
        numbers: Iterable[int],
        function: Callable[..., Any],
        *makers: Callable[[int], object],
    ) -> dict[int, Any]:
        calls = {
            number: control.send(self.built[number], function, *(make(number) for make in makers))
            for number in numbers
        }
        return run_phase(phase, calls, self.source.catalog, self.built.__getitem__, self._deadline)


def _without_plain_strategy(options: Mapping[str, Any]) -> dict[str, Any]:
    is_plain = isinstance(options.get("scheduling_strategy"), dict)
    return {"scheduling_strategy": None} if is_plain else {}


def end_actors(handles: list[Any]) -> None:
    """Kill them, and wait until their names are free for another try."""
    alive = [actor_handles.actor_id(handle) for handle in handles]
    while handles:
        gcs.kill(handles.pop())
    patience = Deadline(_DYING_SECONDS)
    while alive and not patience.expired:
        if gcs.actor_state(alive[-1]) == "DEAD":
            alive.pop()
        else:
            time.sleep(0.01)


def _resource_request(path: str, options: dict[str, Any]) -> preflight.ResourceRequest:
    strategy = options.get("scheduling_strategy")
    grouped = group_of(options) is not None or hasattr(strategy, "placement_group")
    resources = {} if grouped else actor_creation.resources_of(options)
    return preflight.ResourceRequest(path, options, [resources] if resources else [])
