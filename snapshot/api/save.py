"""`save` and `check`: joins the capture of a graph to a commit."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from snapshot import storage
from snapshot.api import positions
from snapshot.api.run import Run
from snapshot.core import location, progress, redirection
from snapshot.core.catalog import Catalog, Kind, Node
from snapshot.core.deadline import DEFAULT_TIMEOUT, Deadline, limit
from snapshot.errors import (
    BusyError,
    Problem,
    SnapshotWarning,
    UnserializableError,
    describe_problems,
)
from snapshot.pipeline import repair
from snapshot.pipeline.addresses import warn_if_hiding
from snapshot.pipeline.captured import Captured
from snapshot.pipeline.info import SnapshotInfo
from snapshot.pipeline.sink import MemorySink, SaveSink, StorageSink
from snapshot.pipeline.source import LoadSource, Locator
from snapshot.program import process, saving
from snapshot.program.baseline import Baseline

_ATTEMPTS = 5
"""How often a save starts over because another process pruned what it meant to reuse."""


def save(
    obj: object,
    path: str | os.PathLike[str],
    *,
    metadata: Mapping[str, Any] | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    compress: bool = True,
) -> SnapshotInfo:
    """Write `obj`, and every actor and `ObjectRef` value that it reaches, as one file.

    The global generators of each process are saved too. The file is atomic and durable on return;
    after any failure an earlier file at `path` is as it was.

    Args:
        metadata: Plain data that can be read back without loading the snapshot.
        timeout: Seconds without progress before `BusyError`; `None` waits forever.
        compress: Whether to compress the chunks that a sample says will shrink.

    Raises:
        UnserializableError: Lists every value that cannot be saved, by path.
        BusyError: Names the actors that stayed busy.
    """
    place = redirection.of_snapshot(location.resolve(path), to_write=True)
    warn_if_hiding(path, "file", "To add a step to the store, call Store.save(obj, step).")
    request = SaveRequest.of(place, None, metadata, timeout)
    return request.save(obj, lambda: storage.begin_file(place, compress=compress))


def check(obj: object, *, timeout: float | None = DEFAULT_TIMEOUT) -> list[Problem]:
    """A dry run of `save`. Returns every problem; none means that `obj` can be saved whole."""
    with closing(SaveSink(Deadline(timeout))) as sink:
        try:
            return list(capture(obj, sink).catalog.all_losses)
        except UnserializableError as error:
            return [*error.problems, *error.losses]


@dataclass(frozen=True)
class SaveRequest:
    """The arguments of one save, checked."""

    path: str
    step: int | None
    metadata: dict[str, Any]
    timeout: float | None
    run: Run
    began: float = field(default_factory=time.monotonic)
    loop_record: Mapping[str, Any] = field(default_factory=dict)
    """What a plain save passes on from the loop that ran before it."""
    in_place: bool = False
    """The root is this worker's own actor, and is saved without its class."""

    @classmethod
    def of(
        cls,
        path: str,
        step: object,
        metadata: object,
        timeout: float | None,
        run: Run | None = None,
    ) -> Self:
        """The metadata is copied, so that later changes do not reach a background save."""
        return cls(
            path, *storage.check_labels(step, metadata), Deadline(timeout).timeout, run or Run()
        )

    def save(self, obj: object, begin: Callable[[], storage.Draft]) -> SnapshotInfo:
        for _ in range(_ATTEMPTS - 1):
            with suppress(storage.Stale):
                return self._attempt(obj, begin)
        try:
            return self._attempt(obj, begin)
        except storage.Stale as error:
            raise BusyError(
                f"{error}. That happened {_ATTEMPTS} times: let fewer processes save there at once"
            ) from None

    def _attempt(self, obj: object, begin: Callable[[], storage.Draft]) -> SnapshotInfo:
        with (
            self.shown(),
            begin() as draft,
            closing(StorageSink(Deadline(self.timeout), draft.write_handle)) as sink,
        ):
            return self.commit(draft, sink, self.capture(obj, sink))

    def shown(self) -> AbstractContextManager[None]:
        return progress.shown_if_slow(f"saving to {self.path}")

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def capture(self, obj: object, sink: SaveSink) -> Captured:
        positions.sweep()
        with self.run.capturing():
            captured = capture(obj, sink, baseline=self.run.baseline, in_place=self.in_place)
        captured = replace(captured, catalog=process.with_own_record(captured.catalog, obj))
        warn_of_losses(captured.catalog)
        with limit(self.timeout):
            return self.run.review(captured, obj, self.loop_record)

    def commit(
        self, draft: storage.Draft, sink: SaveSink, captured: Captured, pause: float | None = None
    ) -> SnapshotInfo:
        """`pause` is for how long a background save held its caller up."""
        sink.finish()
        parts, seconds = captured.parts(sink.deadline), self.elapsed()
        durations = seconds, pause or seconds
        catalog = replace(captured.catalog, durations=durations, ranking=self.run.ranking)
        stored = draft.commit(parts, catalog.to_contents(), step=self.step, metadata=self.metadata)
        if captured.publish:
            try:
                with limit(self.timeout):
                    captured.publish(Locator.of(self.path, stored))
            except BusyError as error:
                error.add_note("the snapshot is saved, but recover=True may use an older one")
                raise
        healing = draft.healing if isinstance(draft, storage.StoreDraft) else None
        if healing and (healing.healed or healing.lost):
            message = f"step {stored.step} is saved, and {self.path} had damage. "
            warnings.warn(f"{message}{repair.report(healing)}", SnapshotWarning, stacklevel=5)
        seconds = self.elapsed()
        return replace(SnapshotInfo.of(stored), seconds=seconds, pause_seconds=pause or seconds)


def capture(
    obj: object,
    sink: SaveSink,
    generators: bool = True,
    baseline: Baseline | None = None,
    in_place: bool = False,
) -> Captured:
    """When this returns, the sink needs nothing more of the live objects."""
    with limit(sink.deadline.timeout):
        if "ray" in sys.modules:
            from snapshot.actors.save import coordinator

            return coordinator.capture(obj, sink, generators, baseline, in_place)
        encoded = saving.encode(obj, baseline, generators=generators, on_array=sink.on_array)
    if encoded.problems:
        raise UnserializableError(encoded.problems, encoded.losses)
    sink.root_blobs = encoded.blobs
    slot = sink.add(encoded.blobs)
    sink.flush()
    root = Node(Kind.ROOT, "", part=0, header=encoded.header)
    return Captured(Catalog((root,), tuple(encoded.losses), tuple(encoded.notices)), [slot])


def capture_in_memory(obj: object, timeout: float | None = DEFAULT_TIMEOUT) -> LoadSource:
    """A snapshot that touches no disk, and leaves out the caller's generators."""
    with closing(MemorySink(Deadline(timeout))) as sink:
        captured = capture(obj, sink, generators=False)
        readers = captured.parts(sink.deadline)
    warn_of_losses(captured.catalog)
    Run().review(captured)
    return LoadSource(captured.catalog, readers.__getitem__, [sum(each.sizes) for each in readers])


def warn_of_losses(catalog: Catalog) -> None:
    """Before the commit, so that a filter that makes it an error keeps the earlier snapshot."""
    if catalog.losses:
        message = describe_problems(catalog.losses, "cannot be saved whole")
        warnings.warn(message, SnapshotWarning, stacklevel=6)
