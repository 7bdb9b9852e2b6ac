"""What one `Store` object knows and has under way: its background save, its run, its position."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from snapshot.api import positions, preemption, rehearsal, shared_globals
from snapshot.api.load import load_source, load_with_position
from snapshot.api.loop_log import LoopLog
from snapshot.api.positions import Position
from snapshot.api.run import Run
from snapshot.api.save import SaveRequest
from snapshot.api.save_async import BackgroundSave, wait_for_saves_to
from snapshot.core import redirection
from snapshot.core.rehearsal_folder import Deed
from snapshot.core.validate import whole
from snapshot.errors import Notice, SnapshotError
from snapshot.pipeline.info import SnapshotInfo
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.storage import Claim, Head, Repository, StoreDraft

working: ContextVar[Any] = ContextVar("store", default=None)
"""The `Store` that is saving or loading."""
_stores: "weakref.WeakSet[OpenStore]" = weakref.WeakSet()


class OpenStore:
    """The state behind a `Store`, which its loops share."""

    def __init__(self, store: Any, repository: Repository) -> None:
        self.store, self.repository = store, repository
        self.path: str = store.path
        self.run = Run()
        self.log = LoopLog(self.path)
        self.preemption = preemption.PreemptionWatch()
        self.position: Position | None = None
        """That of the latest `load_or` or loop."""
        self.may_begin = True
        """Whether an empty folder means a new run, and not one that has moved away."""
        self._turn = threading.RLock()
        self._background: BackgroundSave | None = None
        self._claim: Claim | None = None
        _stores.add(self)

    def after_fork(self) -> None:
        """What the parent's other threads have under way never ends in the child."""
        self._background = None
        if self._turn.acquire(blocking=False):
            self._turn.release()
        else:
            self._turn, self._claim, self.run.in_loop = threading.RLock(), None, False

    @contextmanager
    def at_work(self) -> Iterator[None]:
        token = working.set(self.store)
        try:
            yield
        finally:
            working.reset(token)

    def save(self, request: SaveRequest, obj: object) -> SnapshotInfo:
        with self._turn, self.at_work():
            self.finish_background()
            info = self._continuing(request, obj).save(obj, self.begin)
            rehearsal.saved(self.path)
            return info

    def save_async(self, request: SaveRequest, obj: object) -> BackgroundSave:
        with self._turn, self.at_work():
            self.finish_background()
            self._background = BackgroundSave(self._continuing(request, obj), obj, self.begin)
            rehearsal.saved(self.path, self._background)
            return self._background

    def _continuing(self, request: SaveRequest, obj: object) -> SaveRequest:
        """A run may resume from a plain save, so that keeps the config and a loop's count."""
        own = positions.of(obj, self.path)
        if self.run.in_loop or not (position := own or self.position):
            return request
        record: dict[str, Any] = {} if position.config is None else {"config": position.config}
        if request.step is None and not position.is_new:
            if not position.is_mid_step:
                record["steps_done"] = position.step
            elif own:
                reason = (
                    f"is saved in the middle of a loop's step {position.step} with no step=, so a "
                    "resume from there would start at a wrong step: pass the number of steps done"
                )
                self.run.notify([Notice(self.path, "", reason, "uncertain-step")])
        return replace(request, loop_record=record)

    @contextmanager
    def as_loop(self, claim: Claim) -> Iterator[None]:
        """The saves in this block are a loop's. Those of other threads wait."""
        with self._turn:
            self._claim, self.run.in_loop = claim, True
            try:
                yield
            finally:
                self._claim, self.run.in_loop = None, False

    def begin(self) -> StoreDraft:
        redirection.check_writable(self.path)
        self.run.notify(preemption.of_location(self.path))
        return self.repository.begin(self._claim)

    def finish_background(self) -> None:
        wait_for_saves_to(self.path)
        if self._background:
            self._background.raise_if_unseen()
            self._background = None

    def settled(self) -> Repository:
        """The folder, once it holds every save that this process has begun."""
        wait_for_saves_to(self.path)
        rehearsal.note(Deed.READ, self.path)
        return self.repository

    def begin_anew(self, obj: object = None, step: int = 0) -> Position:
        """For a run whose store was found empty."""
        self.position = Position(step, Claim(Head()))
        positions.note(obj, self.path, self.position)
        return self.position

    def resume(
        self, options: LoadOptions, load: Callable[[LoadSource, LoadOptions], Any] = load_source
    ) -> tuple[Any, Position]:
        """Load the newest whole snapshot, and go on from there."""
        shared = shared_globals.Resume(self.path, self.run.baseline)
        with self.at_work(), rehearsal.loading(self.path):
            value, self.position = self.repository.load_newest_whole(
                lambda stored: load_with_position(self.path, stored, options, load)
            )
        if origin := self.position.origin:
            self.run.notify(shared.notices(origin.created))
        return value, self.position

    def position_for(self, obj: object, is_function: bool, start: int | None) -> Position:
        """Where a loop over `obj` begins."""
        others = [each for each in positions.in_store(self.path) if each is not self.position]
        loaded = positions.last_loaded.get(self.path)
        if is_function and (others or loaded is not None):
            with suppress(Exception):  # Its variables may have no values before the first step.
                obj = obj()  # type: ignore[operator]
        own = positions.of(obj, self.path)
        if own and own is not self.position and own.step and self.settled().is_empty():
            own = None  # The store has been emptied since.
        position = own or self.position
        if start is not None:
            return self._at_step(position, whole("start", start, least=0), own is not None)
        if position is None:
            if self.may_begin and self.settled().is_empty():
                return Position(0, Claim(Head()))
            raise SnapshotError(
                f"{self.path} has had snapshots, and this is not an object that was loaded from "
                "them: get it from load_or() or load(), or pass start= to say where to begin"
            )
        if position.is_mid_step:
            reason = (
                f"has had a loop that was left inside step {position.step}, and this loop runs "
                "that step again on whatever it has changed: load the object again, or say with "
                "start= where to begin"
            )
            self.run.notify([Notice(self.path, "", reason, "uncertain-step")])
        if own is None:
            inside = positions.inside(obj, self.path)
            if others and not inside and loaded is None:
                inside = positions.partly_inside(obj, self.path)
            if position not in inside:
                self._advise(position, inside[0].step if inside else loaded)
        return position

    def _at_step(self, position: Position | None, start: int, is_own: bool) -> Position:
        if position is None:
            return Position(start, Claim(self.settled().lineage().head))
        if is_own and position.origin and position.origin.step == start < position.step:
            # It goes over the same steps again, so those that it saved since are abandoned.
            head, old = self.settled().lineage().head, position.claim
            known = head if head.writer == old.writer else old.known
            position.claim, position.is_new = Claim(known, onto=position.origin.summary), True
        position.step = start
        return position

    def _advise(self, position: Position, loaded: int | None) -> None:
        if loaded not in (None, position.step):
            reason = (
                f"was loaded at step {loaded}, but the loop is given another object and starts at "
                f"step {position.step}: pass it what the load returned, or say start="
            )
            self.run.notify([Notice(self.path, "", reason, "uncertain-step")])

    def rewound(self, target: int, head: Head) -> None:
        """An object that was loaded from that snapshot, and has taken no step, may go on."""
        for position in (*positions.in_store(self.path), self.position):
            if position and position.is_new and position.origin and position.origin.id == target:
                position.claim = Claim(head)


def _after_fork() -> None:
    for store in _stores:
        store.after_fork()


os.register_at_fork(after_in_child=_after_fork)
