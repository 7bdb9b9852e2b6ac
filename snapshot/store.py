"""`Store`: a folder or a bucket's prefix of snapshots that share unchanged data."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from snapshot.api import rehearsal
from snapshot.api.config import Config, OnChange
from snapshot.api.load import load_source, load_stored
from snapshot.api.loop import LoopOptions, Metadata
from snapshot.api.object_loop import in_threads, over_object
from snapshot.api.open_store import OpenStore, working
from snapshot.api.range import numbers, split_options
from snapshot.api.save import SaveRequest
from snapshot.api.steps import Schedule
from snapshot.api.stop_signals import StopRequest
from snapshot.core import location, progress, redirection
from snapshot.core.deadline import DEFAULT_TIMEOUT
from snapshot.core.rehearsal_folder import Deed
from snapshot.core.reseeding import check_seed
from snapshot.core.validate import whole
from snapshot.errors import SnapshotError
from snapshot.pipeline import branching
from snapshot.pipeline.addresses import check_not_a_name, open_in, warn_if_hiding
from snapshot.pipeline.history import History
from snapshot.pipeline.info import SnapshotInfo
from snapshot.pipeline.repair import RepairReport, report
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import process
from snapshot.storage import Repository, Retention

T = TypeVar("T")
Infos = list[SnapshotInfo]  # Inside the class, `list` is the method.
Rows = list[dict[Any, Any]]


class Store:
    """A run's snapshots. Without limits it keeps them all; the newest is always kept.

    Args:
        path: A folder, made at the first save, or an s3://, gs://, az:// or abfss:// URL.
        keep_last: Keep this many of the newest.
        keep_every: Keep those whose step is a multiple of this.
        keep_best: `("reward", 2)` keeps the two highest by that metadata key, and
            `("loss", 2, "min")` the two lowest. `"runs/a@best"` goes by the same rule.
        max_bytes: Drop the oldest until the store is no larger than this.
        compress: Whether to compress the chunks that a sample says will shrink.
        redundancy: Whether to write parity, with which one bad sector in a pack loses nothing.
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
        redundancy: bool = False,
    ) -> None:
        self.path = redirection.of_store(location.resolve(path))
        self._retention = Retention(keep_last, keep_every, keep_best, max_bytes)
        self._writing = {"compress": compress, "redundancy": redundancy}
        self._open = OpenStore(self, Repository(self.path, self._retention, **self._writing))
        self._has_range = False
        if rule := self._retention.keep_best:
            self._open.run.ranking = rule[0], str(rule[-1])
        warn_if_hiding(
            path, "store", "To continue from that snapshot, use the store's rewind or fork."
        )

    def save(
        self,
        obj: object,
        step: int | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> SnapshotInfo:
        """As `snapshot.save`. `step` is a label: by default the newest plus one, from 0."""
        request = SaveRequest.of(self.path, step, metadata, timeout, self._open.run)
        return self._open.save(request, obj)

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
        request = SaveRequest.of(self.path, step, metadata, timeout, self._open.run)
        return self._open.save_async(request, obj)

    def load(self, step: int | None = None, *, id: int | None = None, **options: Any) -> Any:
        """Load the newest snapshot, the newest labelled `step`, or the one with that `id`.

        See `snapshot.load`. A loop that is given the result goes on from that snapshot.
        """
        checked = LoadOptions.of(options)
        check_not_a_name(self.path, step)
        with self._open.at_work(), rehearsal.loading(self.path):
            return load_stored(self.path, open_in(self._open.settled(), step, id), checked)

    def load_or(
        self,
        factory: Callable[[], T],
        config: object = None,
        on_change: OnChange = "error",
        **options: Any,
    ) -> T:
        """Load the newest whole snapshot. Call `factory()` only if the store holds none at all.

        Args:
            config: The run's settings: plain data, a dataclass or an `argparse.Namespace`. They
                are recorded with each save, and compared at a resume.
            on_change: If they differ, `"error"` raises `RestoreError` and `"keep"` warns. A
                function is called as `on_change(run, changes)`, with `{key: (old, new)}`.
            options: Those of `snapshot.load`.
        """
        run, settings = self._open.run, Config(config, on_change)
        checked = replace(LoadOptions.of(options), resume=run)
        if not callable(factory):
            raise TypeError(f"load_or takes a function that makes a new run, not {factory!r}")

        def load(source: LoadSource, options: LoadOptions) -> Any:
            settings.compare(source)
            return load_source(source, options)

        with run.setting_up(sys._getframe(1), settings):
            if self._open.settled().is_empty():
                process.note_set_up()
                value = factory()
                position = self._open.begin_anew(value)
            else:
                value, position = self._open.resume(checked, load)
                settings.apply(value)
            run.config = position.config = settings.record
            return value

    def range(
        self,
        start: int,
        stop: int | None = None,
        /,
        *,
        exclude: Iterable[str] = (),
        config: object = None,
        on_change: OnChange = "error",
        **options: Any,
    ) -> Iterator[int]:
        """Stand in place of `range`, and save the variables of the frame that calls this.

        At a resume it puts them back, and goes on from the next number. Modules, functions,
        classes and the store are code, and are left alone.

        Args:
            exclude: The names of other variables to leave alone.
            config: As for `load_or`.
            on_change: As for `load_or`. A function gets the restored variables, as a dict.
            options: Those of `steps`, with `overhead=0.02` if no interval is given; and the load
                options `renames`, `actor_options`, `map_location`, `restore_rng` and `preload`.
        """
        start, stop = (0, start) if stop is None else (start, stop)
        span = range(whole("start", start, least=0), whole("stop", stop, least=0))
        excluded = {exclude} if isinstance(exclude, str) else set(exclude)
        settings, checked = Config(config, on_change), split_options(options)
        if self._has_range:
            raise SnapshotError(
                f"{self.path} has a store.range loop already, and its snapshots cannot tell two "
                "apart: give each loop a store of its own, or write them as one. To resume the "
                "same loop, as in a notebook, first create the Store again with the same path"
            )
        self._has_range = True
        return numbers(self._open, sys._getframe(1), span, excluded, settings, checked)

    def steps(
        self,
        obj: object,
        stop: int | None,
        *,
        every: int | None = None,
        every_seconds: float | None = None,
        overhead: float | None = None,
        metadata: Metadata = None,
        on_save: Callable[[SnapshotInfo], object] | None = None,
        on_busy: str = "raise",
        start: int | None = None,
        background: bool = False,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Iterator[int]:
        """Yield the numbers of the steps left to run, and save `obj` when due and at the end.

        A snapshot's label is the number of steps done. After SIGTERM, SIGUSR1 or a first Ctrl-C,
        this saves at the end of the step and exits with 128 plus the signal's number.

        Args:
            obj: What to save, or a function of no arguments that returns it.
            stop: The number of steps of the whole run, or `None` for no end.
            every: Save after each multiple of this many steps.
            every_seconds: Save after a step once this long has passed since the last save.
            overhead: Save as often as keeps the saves to this share of the time, such as 0.02.
            metadata: As for `save`, or a function of no arguments that returns it.
            on_save: Gets each save's `SnapshotInfo`, between steps, once the save is durable.
            on_busy: With `"warn"`, a periodic save that meets `BusyError` is tried again later.
            start: By default the step of the snapshot that `obj` was loaded from, or where an
                earlier loop left off, or 0 in an empty store. Otherwise it must be given.
            background: Save with `save_async`. The loop ends only once the last save is durable.

        Raises:
            ConflictError: Another loop has committed to this store, or it has been rewound.
        """
        options = LoopOptions(
            schedule=Schedule(every, every_seconds, overhead, on_busy),
            metadata=metadata,
            on_save=on_save,
            background=background,
            timeout=timeout,
        )
        return over_object(self._open, obj, stop, start, options, sys._getframe(1))

    def asteps(
        self, obj: object, stop: int | None, *, start: int | None = None, **options: Any
    ) -> AsyncIterator[int]:
        """`steps` for `async for`. It saves on another thread, while the event loop goes on."""
        checked, request = LoopOptions.of(options), StopRequest()
        steps = over_object(self._open, obj, stop, start, checked, sys._getframe(1), request)
        return in_threads(steps, request)

    def run(
        self,
        obj: T,
        step: Callable[[T, int], object],
        stop: int | None,
        *,
        max_failures: int | None = 3,
        start: int | None = None,
        **options: Any,
    ) -> T:
        """Call `step(obj, number)` for each step left, and return `obj`.

        When an actor or a node dies, this loads the newest snapshot into `obj` and goes on from
        there. The actors that survive keep their processes. Other exceptions pass through.

        Args:
            max_failures: How many rollbacks this call makes before it raises the cause of the
                next. `None` sets no limit.
            options: Those of `steps`.
        """
        from snapshot.api.rollback import run_with_rollback  # Late, since it imports Ray.

        checked, frame = LoopOptions.of(options), sys._getframe(1)
        return run_with_rollback(self._open, obj, step, stop, start, max_failures, checked, frame)

    def list(self, *, abandoned: bool = False) -> Infos:
        """The snapshots, oldest first. With `abandoned`, also those that a rewind left behind."""
        rehearsal.note(Deed.LISTED, self.path)
        repository = self._open.settled()
        return branching.infos(repository, repository.list(abandoned))

    def history(self, *paths: str) -> Rows:
        """One dict for each snapshot, oldest first: `step`, the metadata and each path's value.

        This reads only the chunks that it needs, and runs none of the snapshots' code. Values
        come as plain data, and one that a snapshot lacks is `None`. The result is ready for
        `pandas.DataFrame`.

        Args:
            paths: Such as `"best.score"`. `[*]` matches every item and gives a list, as in
                `"population[*].score"`.

        Raises:
            KeyError: No snapshot has one of the paths. It names the nearest that there are.
            ValueError: A path leads to an object, or to too many values for one cell.
        """
        rehearsal.note(Deed.LISTED, self.path)
        return History.read(self.path, self._open.settled(), paths).rows()

    def prune(
        self, *, dry_run: bool = False, abandoned: bool = False, drafts: bool = False
    ) -> Infos:
        """Apply the limits now, as each save does. Returns the snapshots that go.

        Args:
            abandoned: Also remove the snapshots that rewinds have left behind.
            drafts: Also free the unfinished saves of other machines. None may be running.
        """
        redirection.check_writable(self.path)
        repository = self._open.settled()
        return branching.infos(repository, repository.prune(dry_run, abandoned, drafts))

    def repair(self) -> RepairReport:
        """Read every chunk in use, heal those that have a good copy, and report the rest."""
        redirection.check_writable(self.path)
        with progress.shown_if_slow(f"repairing {self.path}"):
            return report(self._open.settled().heal())

    def rewind(
        self, step: int | None = None, *, id: int | None = None, reseed: int | None = None
    ) -> SnapshotInfo:
        """Make that snapshot the newest, durably and without copying data.

        The later ones are kept as abandoned, and an `id` reaches those too. With `reseed`, a run
        that resumes from here draws other random numbers than before.
        """
        if step is None and id is None:
            raise TypeError("rewind needs a step or an id")
        redirection.check_writable(self.path)
        seed, repository = check_seed(reseed), self._open.settled()
        target = open_in(repository, step, id)
        newest = branching.rewind(repository, target, seed)
        if seed is None:
            self._open.rewound(target.id, newest.summary.lineage.head)
        return SnapshotInfo.of(newest)

    def fork(
        self,
        path: str | os.PathLike[str],
        step: int | None = None,
        *,
        id: int | None = None,
        reseed: int | None = None,
        **options: Any,
    ) -> "Store":
        """A new, independent store that resumes from that snapshot, by default the newest.

        Args:
            reseed: Gives the new run other random numbers than this one's.
            options: Those of `Store`, for the new one.
        """
        seed, source = check_seed(reseed), open_in(self._open.settled(), step, id)
        fork = type(self)(path, **options)
        redirection.check_writable(fork.path)
        with progress.shown_if_slow(f"copying to {fork.path}"):
            branching.fork(source, fork._open.repository, seed)
        return fork

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved object may hold its own store, which may have moved by the time of the load."""
        settings = {**vars(self._retention), **self._writing}
        own = (at_work := working.get()) is not None and at_work.path == self.path
        return self._revive, (self.path, settings, own)

    @classmethod
    def _revive(cls, path: str, settings: dict[str, Any], own: bool) -> "Store":
        if own and (at_work := working.get()) is not None:
            return at_work
        store = cls(path, **settings)
        store._open.may_begin = not own
        return store

    def __repr__(self) -> str:
        return f"Store({self.path!r})"

    def _repr_html_(self) -> str:
        from snapshot.pipeline import store_display

        return store_display.as_html(repr(self), self._open.repository)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """For IPython in a terminal. As a member of something else, it stays on one line."""
        from snapshot.pipeline import store_display

        is_alone = len(printer.stack) <= 1
        title, repository = repr(self), self._open.repository
        printer.text(store_display.as_text(title, repository) if is_alone else title)
