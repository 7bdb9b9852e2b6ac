"""`Store`: a folder or `s3://` prefix of snapshots that share unchanged data."""

import operator
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from types import FrameType, FunctionType, MethodType
from typing import Any, TypeVar

from snapshot.api import loop_form, rehearsal
from snapshot.api.load import load_source, load_stored
from snapshot.api.range import FrameState, split_options
from snapshot.api.rebinding import RebindWatch
from snapshot.api.run import Run
from snapshot.api.save import SaveRequest
from snapshot.api.save_async import BackgroundSave
from snapshot.core import location, redirection
from snapshot.core.deadline import DEFAULT_TIMEOUT
from snapshot.core.rehearsal_folder import Deed
from snapshot.core.validate import whole
from snapshot.errors import SnapshotError
from snapshot.pipeline.info import SnapshotInfo
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import process
from snapshot.storage import Repository, Retention, StoreDraft, StoredSnapshot

T = TypeVar("T")
Infos = list[SnapshotInfo]  # Inside the class, `list` is the method.
_FUNCTIONS = (FunctionType, MethodType, partial)
"""Not every callable: a torch module is one, and is what its user means to save."""

_working: ContextVar["Store | None"] = ContextVar("store", default=None)
"""The store that is saving or loading."""


class Store:
    """A run's snapshots. Without limits it keeps them all; the newest is always kept.

    Args:
        path: A folder, made at the first save, or an `s3://bucket/prefix`.
        keep_last: Keep this many of the newest.
        keep_every: Keep those whose step is a multiple of this.
        keep_best: `("reward", 2)` keeps the two highest by that metadata key, and
            `("loss", 2, "min")` the two lowest.
        max_bytes: Drop the oldest until the store is no larger than this.
        compress: Whether to compress the chunks that a sample says will shrink.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        keep_last: int | None = None,
        keep_every: int | None = None,
        keep_best: tuple[str, int] | tuple[str, int, str] | None = None,
        max_bytes: int | None = None,
        compress: bool = True,
    ) -> None:
        self.path = redirection.of_store(location.resolve(path))
        self._retention = Retention(keep_last, keep_every, keep_best, max_bytes)
        self._compress = compress
        self._repository = Repository(self.path, self._retention, compress=self._compress)
        self._turn = threading.RLock()
        self._background: BackgroundSave | None = None
        self._run = Run()
        self._has_range = False
        self._position: int | None = None
        """How many steps are done, as far as this object has seen."""
        self._may_begin = True
        """Whether an empty folder means a new run, and not one that has moved away."""

    def save(
        self,
        obj: object,
        step: int | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> SnapshotInfo:
        """As `snapshot.save`. `step` is a label: by default the newest plus one, from 0."""
        request = SaveRequest.of(self.path, step, metadata, timeout, self._run)
        with self._turn, self._at_work():
            self._finish_background()
            info = request.save(obj, self._begin)
            rehearsal.saved(self.path)
            return info

    def save_async(
        self,
        obj: object,
        step: int | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Future[SnapshotInfo]:
        """As `save`, but returns once the state is captured. Later changes do not reach it.

        One save is in flight at a time, so this first waits for the one before. A failure that
        nobody reads from the future is raised by the next save. A normal exit waits for it.
        Actors write their own state meanwhile: dropping one is safe, but killing it fails the save.
        """
        request = SaveRequest.of(self.path, step, metadata, timeout, self._run)
        with self._turn, self._at_work():
            self._finish_background()
            self._background = BackgroundSave(request, obj, self._begin)
            rehearsal.saved(self.path, self._background)
            return self._background

    def _begin(self) -> StoreDraft:
        redirection.check_writable(self.path)
        return self._repository.begin()

    def _finish_background(self) -> None:
        if self._background:
            self._background.raise_if_unseen()
            self._background = None

    def _settled(self) -> Repository:
        """The folder, once it holds every save that this object has begun."""
        if background := self._background:
            background.wait()
        rehearsal.note(Deed.READ, self.path)
        return self._repository

    def load(self, step: int | None = None, **options: Any) -> Any:
        """Load the newest snapshot, or the newest labelled `step`. See `snapshot.load`."""
        checked = LoadOptions.of(options)
        with self._at_work(), rehearsal.loading(self.path):
            return load_stored(self.path, self._settled().open(step), checked)

    def load_or(self, factory: Callable[[], T], **options: Any) -> T:
        """Load the newest whole snapshot. Call `factory()` only if the store holds none at all."""
        checked = replace(LoadOptions.of(options), resume=self._run)
        if not callable(factory):
            raise TypeError(f"load_or takes a function that makes a new run, not {factory!r}")
        with self._run.setting_up(sys._getframe(1)):
            if not self._settled().is_empty():
                return self._resume(lambda source: load_source(source, checked))
            process.note_set_up()
            value = factory()
            self._position = 0
            return value

    def _resume(self, load: Callable[[LoadSource], T]) -> T:
        def resume(stored: StoredSnapshot) -> T:
            value = load(LoadSource.of(self.path, stored))
            self._position = stored.step
            return value

        with self._at_work(), rehearsal.loading(self.path):
            return self._repository.load_newest_whole(resume)

    def range(
        self,
        start: int,
        stop: int | None = None,
        /,
        *,
        exclude: Iterable[str] = (),
        **options: Any,
    ) -> Iterator[int]:
        """Stand in place of `range`, and save the variables of the frame that calls this.

        At a resume it puts them back, and goes on from the next number. Modules, functions,
        classes and the store are code, and are left alone.

        Args:
            exclude: The names of other variables to leave alone.
            options: Those of `steps`, with `overhead=0.02` if no interval is given; and the load
                options `renames`, `actor_options`, `map_location` and `restore_rng`.
        """
        start, stop = (0, start) if stop is None else (start, stop)
        start, stop = whole("start", start, least=0), whole("stop", stop, least=0)
        excluded = {exclude} if isinstance(exclude, str) else set(exclude)
        options, for_load = split_options(options)
        self._steps(None, stop, start, **options)  # A mistake shows before anything is loaded.
        if self._has_range:
            raise SnapshotError(
                f"{self.path} has a store.range loop already, and its snapshots cannot tell two "
                "apart: give each loop a store of its own, or write them as one"
            )
        self._has_range = True

        def numbers(frame: FrameType) -> Iterator[int]:
            self._run.notify(loop_form.of_first_step(frame))
            state = FrameState(self._run, frame, excluded, identity)
            first = start
            if not self._settled().is_empty():
                self._resume(lambda source: state.resume(source, for_load))
                first = max(start, self._position or 0)
            else:
                process.note_set_up()
            if first < stop:
                state.check(for_load.timeout)
            for number in self._steps(state.root, stop, first, attempt=state.attempt, **options):
                yield number
                if number == first and number + 1 < stop:
                    state.check(for_load.timeout)  # The first step has made more variables.

        self._run.notify(loop_form.of_call(sys._getframe(1)))
        loop = numbers(sys._getframe(1))
        identity = id(loop)
        return loop

    def steps(
        self,
        obj: object,
        stop: int,
        *,
        every: int | None = None,
        every_seconds: float | None = None,
        overhead: float | None = None,
        metadata: Mapping[str, Any] | Callable[[], Mapping[str, Any]] | None = None,
        start: int | None = None,
        background: bool = False,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Iterator[int]:
        """Yield the numbers of the steps left to run, and save `obj` when due and at the end.

        A snapshot's label is the number of steps done. After SIGTERM, SIGUSR1 or a first Ctrl-C,
        this saves at the end of the step and exits with 128 plus the signal's number.

        Args:
            obj: What to save, or a function of no arguments that returns it.
            stop: The number of steps of the whole run.
            every: Save after each multiple of this many steps.
            every_seconds: Save after a step once this long has passed since the last save.
            overhead: Save as often as keeps the saves to this share of the time, such as 0.02.
            metadata: As for `save`, or a function of no arguments that returns it.
            start: By default where this object's `load_or` or earlier `steps` left off, or 0 in
                an empty store. Otherwise it must be given, so that no run restarts by mistake.
            background: Save with `save_async`. The loop ends only once the last save is durable.
        """
        first = self._first_step() if start is None else start
        options: dict[str, Any] = {
            "every": every,
            "every_seconds": every_seconds,
            "overhead": overhead,
        }
        watch = None if isinstance(obj, _FUNCTIONS) else RebindWatch(obj, sys._getframe(1))
        steps = self._steps(obj, stop, first, metadata, background, timeout, watch, **options)
        return self._as_a_loop_of_the_run(steps, sys._getframe(1))

    def _as_a_loop_of_the_run(self, steps: Iterator[int], frame: FrameType) -> Iterator[int]:
        self._run.loop_begins(frame)
        del frame
        for step in steps:
            self._run.step_begins()
            yield step
        self._run.loop_ends()

    def _steps(
        self,
        obj: object,
        stop: int,
        first: int,
        metadata: Any = None,
        background: bool = False,
        timeout: float | None = DEFAULT_TIMEOUT,
        watch: RebindWatch | None = None,
        attempt: Callable[[Callable[[], None]], None] = operator.call,
        **interval: Any,
    ) -> Iterator[int]:
        SaveRequest.of(self.path, None, None if callable(metadata) else metadata, timeout)

        def save(done: int) -> None:
            if watch:
                self._run.notify(watch.notices())
            value = obj() if isinstance(obj, _FUNCTIONS) else obj
            labels = metadata() if callable(metadata) else metadata
            method = self.save_async if background else self.save
            self._run.in_loop = True
            try:
                method(value, done, metadata=labels, timeout=timeout)
            finally:
                self._run.in_loop = False
            self._position = done

        def attempt_save(done: int) -> None:
            attempt(partial(save, done))

        return self._follow(rehearsal.run_steps(self.path, attempt_save, first, stop, **interval))

    def _first_step(self) -> int:
        if self._position is not None:
            return self._position
        if self._may_begin and self._settled().is_empty():
            return 0
        raise SnapshotError(
            f"{self.path} has had snapshots, and this Store did not resume from them: "
            "get the object from load_or() on this Store, or pass start= to say where to begin"
        )

    def _follow(self, steps: Iterator[int]) -> Iterator[int]:
        try:
            for step in steps:
                self._position = step
                yield step
        except SystemExit:
            self._finish_background()
            raise
        self._finish_background()

    def list(self) -> Infos:
        """The snapshots, oldest first."""
        rehearsal.note(Deed.LISTED, self.path)
        return [SnapshotInfo.of(stored) for stored in self._settled().list()]

    def prune(self, *, dry_run: bool = False) -> Infos:
        """Apply the limits now, as each save does. Returns the snapshots that go."""
        redirection.check_writable(self.path)
        return [SnapshotInfo.of(stored) for stored in self._settled().prune(dry_run=dry_run)]

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        token = _working.set(self)
        try:
            yield
        finally:
            _working.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved object may hold its own store, which may have moved by the time of the load."""
        settings = {**vars(self._retention), "compress": self._compress}
        own = (working := _working.get()) is not None and working.path == self.path
        return self._revive, (self.path, settings, own)

    @classmethod
    def _revive(cls, path: str, settings: dict[str, Any], own: bool) -> "Store":
        if own and (working := _working.get()) is not None:
            return working
        store = cls(path, **settings)
        store._may_begin = not own
        return store

    def __repr__(self) -> str:
        return f"Store({self.path!r})"
