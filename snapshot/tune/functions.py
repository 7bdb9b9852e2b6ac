"""`load_or` and `steps`, for a function trainable."""

import copy
import gc
import itertools
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, TypeVar

from ray import tune
from ray.tune.trainable import FunctionTrainable

from snapshot.api.metrics import Metrics, check_metrics, evaluate
from snapshot.api.object_loop import root_of
from snapshot.api.steps import Schedule
from snapshot.core.validate import whole
from snapshot.errors import SnapshotError, SnapshotWarning
from snapshot.program import process
from snapshot.tune.checkpoints import TrialRun

T = TypeVar("T")

STEPS_LEFT = "steps_left"
"""In each report of `steps`. It tells the scheduler that the trial can be saved there."""
_REMEDY = "Pass load_or an apply_config(state, config), to apply the new."


def load_or(
    factory: Callable[[], T],
    apply_config: Callable[[T, dict[str, Any]], object] | None = None,
    **options: Any,
) -> T:
    """Load the trial's checkpoint. Call `factory()` only if it has none.

    Args:
        apply_config: Is called as `apply_config(state, config)` after each load. Without it, a
            load under another config than the checkpoint's raises `RestoreError`.
        options: Those of `snapshot.load`. The `timeout` holds for saves too.
    """
    if not callable(factory):
        raise TypeError(f"load_or takes a function that makes a new state, not {factory!r}")
    if not (apply_config is None or callable(apply_config)):
        raise TypeError(f"apply_config must be a function, not {apply_config!r}")
    frame = sys._getframe(1)
    if (trainable := _trainable_above(frame)) is None:
        return factory()
    if _FunctionTrial.of(trainable):
        raise SnapshotError("a trial has one checkpoint, so call load_or once, for all its state")
    trial = _FunctionTrial(trainable, options)
    run = trial.run
    with run.setting_up(frame):
        if (checkpoint := tune.get_checkpoint()) is None:
            process.note_set_up()
            return factory()
        with checkpoint.as_directory() as folder:
            source = run.open(folder)
            if apply_config is None:
                run.refuse(source, run.changes(source), _REMEDY)
            value = run.load(source)
        trial.done = source.catalog.loop["steps_done"]
        if apply_config is not None:
            apply_config(value, copy.deepcopy(trainable.config))
        return value


def steps(
    obj: object,
    stop: int | None,
    *,
    every: int | None = None,
    metrics: Metrics = None,
    every_seconds: float | None = None,
    overhead: float | None = None,
) -> Iterator[int]:
    """Yield the numbers of the steps that are left, and report to Tune after each.

    It saves `obj`, or what a function returns, at the intervals of `Store.steps`; with none given,
    after each step. It also saves after the last step, and when Tune pauses or clones the trial.

    Args:
        metrics: What to report: a dict that the loop updates, or a function that returns one. If
            the function needs an argument, it gets the saved object.
    """
    schedule = Schedule(every, every_seconds, overhead)
    stop = None if stop is None else whole("stop", stop, least=0)
    check_metrics(metrics)
    frame = sys._getframe(1)
    if (trainable := _trainable_above(frame)) is None:
        message = "snapshot.tune.steps is not in a function that Tune runs, and so saves nothing"
        warnings.warn(message, SnapshotWarning, stacklevel=2)
        return itertools.count() if stop is None else iter(range(stop))
    if (trial := _FunctionTrial.of(trainable)) is None:
        raise SnapshotError("steps needs the trial's state: get it from snapshot.tune.load_or")
    return trial.steps(
        obj, stop, schedule if schedule.has_interval else Schedule(1), metrics, frame
    )


def _trainable_above(frame: FrameType | None) -> Any:
    """Tune has no call that gives the config, but its trainable is what called the function."""
    while frame is not None:
        is_tunes = frame.f_globals.get("__name__") == FunctionTrainable.__module__
        if is_tunes and isinstance(found := frame.f_locals.get("self"), FunctionTrainable):
            return found
        frame = frame.f_back
    return None


class _FunctionTrial:
    """One call of the user's function. It stands in for two methods of Tune's trainable.

    The function runs on a thread of its own, which waits in `tune.report` while Tune calls them.
    """

    def __init__(self, trainable: Any, options: Mapping[str, Any]) -> None:
        self.run = TrialRun(trainable.config, options)
        self.run.in_loop = True
        self.done = 0
        self._trainable = trainable
        self._waits_unsaved = self._is_asked_to_save = False
        trainable.save_checkpoint = self._save_checkpoint
        trainable.reset_config = self._reset_config

    @staticmethod
    def of(trainable: Any) -> "_FunctionTrial | None":
        return getattr(vars(trainable).get("reset_config"), "__self__", None)

    def _save_checkpoint(self, checkpoint_dir: str = "") -> Any:
        """Tune's own gives the last report, with or without a checkpoint."""
        if self._waits_unsaved:
            self._is_asked_to_save = True
            self._trainable.step()  # It takes the next report, and counts no iteration.
        return type(self._trainable).save_checkpoint(self._trainable, checkpoint_dir)

    def _reset_config(self, new_config: dict[str, Any]) -> bool:
        trainable = self._trainable
        del trainable.save_checkpoint, trainable.reset_config
        if has_ended := trainable.reset_config(new_config):
            self.run.vacate()
            gc.collect()
        return has_ended

    def steps(
        self, obj: Any, stop: int | None, schedule: Schedule, metrics: Metrics, frame: FrameType
    ) -> Iterator[int]:
        root = root_of(obj, frame, self.run)
        self.run.loop_begins(frame)
        del frame
        saved_at, pause = time.monotonic(), 0.0
        while stop is None or self.done < stop:
            self.run.step_begins()
            yield self.done
            self.done += 1
            # First, since it may change the state or draw random numbers.
            report = {**evaluate(metrics, root), STEPS_LEFT: stop and stop - self.done}
            is_due = schedule.is_due(self.done, time.monotonic() - saved_at, pause)
            if is_due or self.done == stop or self._report_unsaved(report):
                began = time.monotonic()
                with tempfile.TemporaryDirectory() as folder:
                    self.run.save(root(), folder, self.done)
                    saved_at = time.monotonic()
                    pause = saved_at - began
                    tune.report(report, checkpoint=tune.Checkpoint.from_directory(folder))
        self.run.loop_ends()

    def _report_unsaved(self, report: dict[str, Any]) -> bool:
        """Says whether Tune wants a checkpoint of this step after all."""
        self._waits_unsaved, self._is_asked_to_save = True, False
        try:
            tune.report(report)
        finally:
            self._waits_unsaved = False
        return self._is_asked_to_save
