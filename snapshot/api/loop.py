"""One loop on a store: joins the schedule of its saves to its position, its log and `on_save`."""

import operator
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

from snapshot.api import positions, preemption, rehearsal, shared_globals
from snapshot.api.open_store import OpenStore
from snapshot.api.positions import Position
from snapshot.api.save import SaveRequest
from snapshot.api.steps import Schedule
from snapshot.api.stop_signals import StopRequest
from snapshot.core.deadline import DEFAULT_TIMEOUT
from snapshot.errors import Notice
from snapshot.pipeline.info import SnapshotInfo

Metadata = Mapping[str, Any] | Callable[[], Mapping[str, Any]] | None


@dataclass(frozen=True, kw_only=True)
class LoopOptions:
    """The keywords of `Store.steps`, which describes them."""

    schedule: Schedule
    metadata: Metadata = None
    on_save: Callable[[SnapshotInfo], object] | None = None
    background: bool = False
    timeout: float | None = DEFAULT_TIMEOUT

    @classmethod
    def names(cls) -> list[str]:
        return [each.name for each in (*fields(Schedule), *fields(cls)[1:])]

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        if unknown := sorted(keywords.keys() - cls.names()):
            known = ", ".join(cls.names())
            raise TypeError(f"unknown option {unknown[0]!r}: the options of a loop are {known}")
        when = {
            each.name: keywords[each.name] for each in fields(Schedule) if each.name in keywords
        }
        rest = {name: value for name, value in keywords.items() if name not in when}
        return cls(schedule=Schedule(**when), **rest)

    def __post_init__(self) -> None:
        SaveRequest.of("", None, None if callable(self.metadata) else self.metadata, self.timeout)
        if self.on_save is not None and not callable(self.on_save):
            raise TypeError(f"on_save must be a function of a SnapshotInfo, not {self.on_save!r}")


@dataclass
class Loop:
    """Saves what `root()` returns."""

    store: OpenStore
    position: Position
    stop: int | None
    options: LoopOptions
    root: Callable[[], object]
    contents: Callable[[], object]
    """The same state, for a search between steps. Unlike `root`, it runs no code of the user's."""
    attempt: Callable[[Callable[[], None]], None] = operator.call
    """Runs one save."""
    on_commit: Callable[[SnapshotInfo], None] = lambda info: None

    def __post_init__(self) -> None:
        self._under_way: Future[SnapshotInfo] | None = None

    def steps(self, request: StopRequest | None = None) -> Generator[int, None, None]:
        store = self.store
        numbers = rehearsal.run_steps(
            store.path,
            lambda done: self.attempt(partial(self._save, done)),
            self.position.step,
            self.stop,
            is_threatened=lambda: store.preemption.is_threatened(
                self.contents, store.run.actor_ids
            ),
            request=request,
            **asdict(self.options.schedule),
        )
        return self._follow(numbers)

    def _follow(self, numbers: Generator[int, None, None]) -> Generator[int, None, None]:
        self._begin()
        try:
            for number in numbers:
                self.position.step = number
                if self._under_way and self._under_way.done():
                    self.finish_background()
                self.store.run.step_begins()
                self.position.is_mid_step = True
                yield number
                self.position.is_mid_step = False
                self._notice_a_load(self.contents())
        except SystemExit:
            self.finish_background()
            raise
        finally:
            numbers.close()
        self.finish_background()

    def _begin(self) -> None:
        store, position = self.store, self.position
        store.position = position
        positions.last_loaded.pop(store.path, None)
        if position.config is not None:
            store.run.config = position.config
        store.run.notify(preemption.of_location(store.path))
        if position.is_new:
            store.log.started(position, self.stop, self.options.schedule.has_interval)
            position.is_new = False
        store.preemption.loop_begins(self.contents)

    def _notice_a_load(self, value: object) -> None:
        """The count goes on, since a loop that followed the load might repeat a step for ever."""
        path = self.store.path
        loaded = positions.of(value, path)
        if loaded and loaded is not self.position and loaded.is_new and loaded.origin:
            positions.note(value, path, self.position)
            reason = (
                f"was loaded at step {loaded.step} inside a loop, which counts on and does not "
                "repeat the steps since: to repeat them, leave the loop after the load and begin "
                "another"
            )
            self.store.run.notify([Notice(path, "", reason, "uncertain-step")])

    def _save(self, done: int) -> None:
        self.finish_background()
        options, store = self.options, self.store.store
        value = self.root()
        self._notice_a_load(value)
        labels = options.metadata() if callable(options.metadata) else options.metadata
        with self.store.as_loop(self.position.claim):
            method = store.save_async if options.background else store.save
            outcome = method(value, done, metadata=labels, timeout=options.timeout)
        self.position.step = done
        shared_globals.note(self.store.path, self.store.run.baseline, datetime.now(UTC))
        if isinstance(outcome, Future):
            self._under_way = outcome
        else:
            self._committed(outcome)

    def finish_background(self) -> None:
        """Wait for this loop's background save, and raise its failure."""
        under_way, self._under_way = self._under_way, None
        self.store.finish_background()
        if under_way:
            self._committed(under_way.result())

    def _committed(self, info: SnapshotInfo) -> None:
        self.on_commit(info)
        if onto := self.position.claim.onto:
            self.position.claim = replace(self.position.claim, onto=None)
            self.store.log.rewound(onto.step)
        self.store.log.saved(info, is_last=info.step == self.stop)
        if self.options.on_save:
            self.options.on_save(info)
