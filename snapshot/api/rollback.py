"""`Store.run`: when an actor or a node dies, the whole population goes back to the last save."""

import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import count
from types import CoroutineType, FrameType, GeneratorType
from typing import Any

from snapshot.actors.constructor import STATE_LOST
from snapshot.actors.rollback.agent import held_by
from snapshot.actors.rollback.deaths import is_of_a_death
from snapshot.actors.rollback.members import Members
from snapshot.actors.rollback.survivors import Survivors
from snapshot.actors.runtime import control
from snapshot.api import positions
from snapshot.api.load import load_source
from snapshot.api.loop import Loop, LoopOptions
from snapshot.api.object_loop import FUNCTIONS
from snapshot.api.open_store import OpenStore
from snapshot.api.save import SaveRequest
from snapshot.core import progress
from snapshot.core.amounts import counted
from snapshot.core.catalog import Kind
from snapshot.core.deadline import Deadline, limit
from snapshot.core.log import log
from snapshot.core.validate import whole
from snapshot.errors import CorruptError, Notice, RestoreError, SnapshotError
from snapshot.pipeline.captured import Captured
from snapshot.pipeline.info import SnapshotInfo, catalog_of
from snapshot.pipeline.sink import StorageSink
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import owners, rollback
from snapshot.program.restoring import Destination
from snapshot.program.variables import read_frame
from snapshot.storage import StoredSnapshot

_REMEDY = "move it into the saved object"


def run_with_rollback(
    store: OpenStore,
    obj: Any,
    step: Callable[[Any, int], object],
    stop: int | None,
    start: int | None,
    max_failures: int | None,
    options: LoopOptions,
    frame: FrameType,
) -> Any:
    if isinstance(obj, FUNCTIONS):
        raise TypeError("run takes the object itself, since a rollback loads into it")
    if not callable(step):
        raise TypeError(f"step must be a function of the object and a number, not {step!r}")
    most = None if max_failures is None else whole("max_failures", max_failures, least=0)
    stop = None if stop is None else whole("stop", stop, least=0)
    population = _Population(store, obj, stop, start, options, frame)
    del obj
    with closing(population):
        for failures in count():
            try:
                population.go_on(step, has_failed=failures > 0)
                break
            except Exception as error:
                if not is_of_a_death(error, population.members):
                    raise
                if not population.can_roll_back():
                    error.add_note("store.run had yet to capture a state that it could go back to")
                    raise
                if failures == most:
                    error.add_note(f"store.run has rolled back {counted(failures, 'time')} before")
                    raise
                tally = f"failure {failures + 1}" + ("" if most is None else f" of at most {most}")
                where, why = population.loop.position.step, control.summary(error)
                log.warning("an actor or a node died in step %d (%s): %s", where, tally, why)
                _release_handles(error)
        obj = population.obj
    store.run.loop_ends()
    return obj


def _check_has_run(outcome: object) -> None:
    if isinstance(outcome, CoroutineType | GeneratorType):
        outcome.close()
        raise TypeError(
            f"step returned a {type(outcome).__name__}, so none of it has run: give store.run a "
            "plain function, which may call asyncio.run"
        )


def _release_handles(error: BaseException | None) -> None:
    """The failed step's variables would keep its new actors alive, with names and resources."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


@dataclass(frozen=True)
class _Point:
    """A state that the population can go back to."""

    open: Callable[[], StoredSnapshot]
    members: Members
    is_committed: bool = True


class _Population:
    """The object of one `Store.run`, and the latest point that it can go back to."""

    def __init__(
        self,
        store: OpenStore,
        obj: Any,
        stop: int | None,
        start: int | None,
        options: LoopOptions,
        frame: FrameType,
    ) -> None:
        self._store, self.obj, self._timeout = store, obj, options.timeout
        position = store.position_for(obj, False, start)
        root = lambda: self.obj  # noqa: E731
        self.loop = Loop(store, position, stop, options, root, root, on_commit=self._committed)
        self._baseline = store.run.baseline or store.run.take_baseline(frame)
        classes = {name: each for name, each in read_frame(frame).items() if isinstance(each, type)}
        self._baseline.watch(owners.local_to(frame, classes))
        store.run.loop_begins(frame)
        self._originals = rollback.Originals(self._baseline)
        self._point: _Point | None = None
        self._captured: tuple[Members, Any] | None = None
        self._survivors: Survivors | None = None
        self._destination = Destination()
        self._held = ExitStack()
        store.run.on_capture = self._inspect

    def close(self) -> None:
        self._store.run.on_capture = None
        self._held.close()
        # Cycles pass through this object, and would keep actors that the program has dropped.
        self.obj = self._point = self._captured = self._survivors = None

    @property
    def members(self) -> Members | None:
        return self._point.members if self._point else None

    def can_roll_back(self) -> bool:
        """Without a point, whether the store's newest snapshot is of this run and its config."""
        if self._point:
            return True
        position, repository = self.loop.position, self._store.settled()
        has_saved = repository.lineage().head.writer == position.claim.writer
        origin = position.origin if position.claim.onto is None else None
        return has_saved or (
            origin is not None and catalog_of(origin).loop.get("config") == position.config
        )

    def go_on(self, step: Callable[[Any, int], object], has_failed: bool) -> None:
        loop = self.loop
        if has_failed:
            self._roll_back()
        if self._point is None and (loop.stop is None or loop.position.step < loop.stop):
            self._hold_start()
        with closing(loop.steps()) as numbers:
            for number in numbers:
                _check_has_run(step(self.obj, number))

    def _hold_start(self) -> None:
        """Write today's state without a commit: code since the load may have changed it."""
        store, position = self._store, self.loop.position
        request = SaveRequest.of(store.path, position.step, None, self._timeout, store.run)
        store.finish_background()
        with request.shown(), store.at_work(), store.as_loop(position.claim):
            draft = self._held.enter_context(store.begin())
            with closing(StorageSink(Deadline(self._timeout), draft.write_handle)) as sink:
                captured = request.capture(self.obj, sink)
                parts = captured.parts(sink.deadline)
            stored = draft.hold(parts, captured.catalog.to_contents(), position.step)
        assert self._captured
        self._point = _Point(lambda: stored, self._captured[0], is_committed=False)

    def _inspect(self, captured: Captured) -> None:
        members = Members(captured.catalog, captured.live_nodes)
        if self._point and (paths := members.restarted_since(self._point.members)):
            raise SnapshotError(f"the actor at {paths[0]} {STATE_LOST}")
        header = captured.catalog.nodes[0].header
        self._originals.update(header)
        self._captured = members, header

    def _committed(self, info: SnapshotInfo) -> None:
        assert self._captured
        (members, header), repository = self._captured, self._store.repository
        was_held = self._point and not self._point.is_committed
        self._point = _Point(lambda: repository.open_id(info.id), members)
        self._originals.forget_state(header)
        self._held.close()
        if was_held and info.step == self.loop.stop:
            with suppress(OSError):
                repository.prune()  # The draft's lease has spared a snapshot from the last prune.

    def _roll_back(self) -> None:
        store, began = self._store, time.monotonic()
        try:
            self.loop.finish_background()
        except Exception as error:
            if not is_of_a_death(error, self.members):
                raise
        store.repository.check(self.loop.position.claim)
        with store.at_work(), limit(self._timeout), progress.shown_if_slow("rolling back"):
            try:
                outcome = self._load_point(self._point) if self._point else self._load_newest()
            except (CorruptError, FileNotFoundError) as error:
                if not (self._point and self._point.is_committed):
                    raise
                log.warning("the last save of this run is lost: %s", error)
                outcome = self._load_newest()
            finally:
                self._destination = Destination()
        positions.note(self.obj, store.path, self.loop.position)
        seconds = time.monotonic() - began
        log.warning(
            "rolled back to step %d in %.1f s: %s", self.loop.position.step, seconds, outcome
        )

    def _load_newest(self) -> str:
        """As a resume would, but into the live object. Its actors are matched by their paths."""

        def load(source: LoadSource, options: LoadOptions) -> Any:
            self._prepare(source, is_fresh=True)
            return load_source(source, options)

        self._point = self._survivors = None
        options = replace(self.loop.position.options, timeout=self._timeout, resume=self)
        self.obj, self.loop.position = self._store.resume(options, load)
        self.loop.position.is_new = False
        return "whatever has changed since that snapshot is undone"

    def _prepare(self, source: LoadSource, **destination: Any) -> None:
        header = source.catalog.nodes[0].header
        self.notify(rollback.roll_back(self._baseline, header, _REMEDY, self._originals))
        self.notify(rollback.unsaved_notices(header))
        self._destination = Destination(self._baseline, self.obj, **destination)

    def _load_point(self, point: _Point) -> str:
        source = LoadSource.of(self._store.path, stored := point.open())
        source = source if point.is_committed else replace(source, locator=None)
        nodes = source.catalog.nodes
        survivors = self._survivors = self._survivors or Survivors(source.catalog, point.members)
        preload = self.loop.position.options.preload
        options = LoadOptions(timeout=self._timeout, preload=preload, resume=self)
        while True:
            live = survivors.settle(held_by(self.obj, self._baseline), self._timeout)
            kept = sum(nodes[number].kind is Kind.ACTOR for number in live)
            self._prepare(source, survivors=live)
            try:
                self.obj = load_source(source, options)
                break
            except RestoreError as error:
                was_refilling = self._destination.touched and not is_of_a_death(error, None)
                if not (was_refilling and survivors.end_all()):
                    raise
                log.warning("starting every actor again, since %s", error)
        self._point, self._survivors = replace(point, members=Members(source.catalog, live)), None
        self.loop.position.step = stored.step or 0
        started = sum(node.kind is Kind.ACTOR for node in nodes) - kept
        return f"kept {counted(kept, 'actor')} and started {started}"

    def destination(self, source: LoadSource) -> Destination:
        return self._destination

    def notify(self, notices: list[Notice]) -> None:
        """A setting that the lost steps had changed is set back too, as it should be."""
        self._store.run.notify([each for each in notices if each.name != "setting-overridden"])
