"""One rank's loop under Ray Train. `ray.train.report` commits what all the ranks have saved."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any, TypeVar

import ray.train
from ray.train.collective import broadcast_from_rank_zero

from snapshot.api.config import Config, OnChange
from snapshot.api.load import load_source
from snapshot.api.metrics import Metrics, check_metrics, evaluate
from snapshot.api.object_loop import root_of
from snapshot.api.run import Run
from snapshot.api.save import SaveRequest
from snapshot.api.steps import Schedule, run_steps
from snapshot.core.deadline import DEFAULT_TIMEOUT, Deadline
from snapshot.errors import CorruptError, RestoreError, SnapshotError
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import process, process_group
from snapshot.storage import Repository, StoredSnapshot
from snapshot.train import checkpoints
from snapshot.train.agreement import Agreement

T = TypeVar("T")

_ANEW = "To start over, give RunConfig another name"


@dataclass
class _Worker:
    """What one call of the training function knows."""

    rank: int
    world_size: int
    storage: Any
    run: Run = field(default_factory=Run)
    steps_done: int | None = None
    """None until `load_or` or a loop has found where to begin."""


_of_thread = threading.local()
"""Train runs each call of the function on a thread of its own."""


def _worker() -> _Worker:
    if not hasattr(_of_thread, "worker"):
        try:
            context = ray.train.get_context()
            place = context.get_world_rank(), context.get_world_size(), context.get_storage()
        except (RuntimeError, DeprecationWarning) as error:
            raise SnapshotError(
                "snapshot.train works only in the function that a trainer of Ray Train runs, with "
                "at least one worker: elsewhere use snapshot.Store"
            ) from error
        _of_thread.worker = _Worker(*place)
    return _of_thread.worker


def load_or(
    factory: Callable[[], T], config: object = None, on_change: OnChange = "error", **options: Any
) -> T:
    """This rank's object from Train's latest checkpoint, or `factory()` if there is none.

    Every rank calls it, once. The arguments are those of `Store.load_or`.

    Raises:
        RestoreError: The checkpoint is of another number of workers, or `steps` did not write it.
    """
    if not callable(factory):
        raise TypeError(f"load_or takes a function that makes a new run, not {factory!r}")
    worker, settings = _worker(), Config(config, on_change)
    checked = replace(LoadOptions.of(options), resume=worker.run)
    if worker.steps_done is not None:
        raise SnapshotError(
            "snapshot.train.load_or comes once, before the loop, since a checkpoint holds one "
            "object for each rank: let one factory make all of the state"
        )
    with worker.run.setting_up(sys._getframe(1), settings):
        if (checkpoint := ray.train.get_checkpoint()) is None:
            process.note_set_up()
            value, worker.steps_done = factory(), 0
        else:
            with checkpoints.store_of(checkpoint, worker.rank) as path:
                stored = _open(worker, path, checkpoint.path)
                source = LoadSource.of(path, stored)
                settings.compare(source)
                if (saved := stored.metadata["process_group"]) and process_group.is_member():
                    process_group.add_subgroups(saved)
                    checked = _onto_own_device(checked, saved["cuda_device"])
                value = load_source(source, checked)
            settings.apply(value)
            worker.steps_done = stored.metadata["steps_done"]
        worker.run.config = settings.record
        return value


def _onto_own_device(options: LoadOptions, saved: int | None) -> LoadOptions:
    """Train may give a rank another of its node's GPUs than it had."""
    cuda = sys.modules["torch"].cuda
    if options.map_location is not None or saved is None or not cuda.is_available():
        return options
    return replace(options, map_location={f"cuda:{saved}": f"cuda:{cuda.current_device()}"})


def _open(worker: _Worker, path: str, name: str) -> StoredSnapshot:
    repository = Repository(path)
    if repository.is_empty() or "world_size" not in (newest := repository.open()).metadata:
        raise RestoreError(
            f"Train's latest checkpoint, {name}, is not from snapshot.train.steps: report no "
            f"checkpoints of your own beside those. {_ANEW}"
        )
    if (size := newest.metadata["world_size"]) != worker.world_size:
        raise RestoreError(
            f"{name} was saved with a world size of {size}, and this run has {worker.world_size}. "
            f"Each rank resumes its own state, so use num_workers={size}. {_ANEW}"
        )
    try:
        return repository.open(worker.rank)
    except FileNotFoundError:
        raise CorruptError(f"{name} has lost the snapshot of rank {worker.rank}. {_ANEW}") from None


def steps(
    obj: object,
    stop: int | None,
    every: int | None = None,
    metrics: Metrics = None,
    *,
    every_seconds: float | None = None,
    overhead: float | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Iterator[int]:
    """Yield the numbers of the steps left. When due and at the end, save and report to Train.

    Every rank runs the same loop. The arguments are those of `Store.steps`, and:

    Args:
        metrics: What to report with each checkpoint, beside `steps_done`: a dict, or a function
            that returns one. The function takes no arguments, or the saved object.
    """
    schedule, frame = Schedule(every, every_seconds, overhead), sys._getframe(1)
    timeout = Deadline(timeout).timeout
    check_metrics(metrics)
    worker = _worker()
    if worker.steps_done is None and ray.train.get_checkpoint() is not None:
        raise SnapshotError(
            "this run has a checkpoint, and nothing has loaded it: get the object from "
            f"snapshot.train.load_or(). {_ANEW}"
        )
    worker.steps_done = worker.steps_done or 0
    root = root_of(obj, frame, worker.run)
    agreement = Agreement(schedule, worker.rank == 0)

    def save(done: int) -> None:
        began = time.monotonic()
        value = root()
        reported = {"steps_done": done, **evaluate(metrics, lambda: value)}
        checkpoint = _save(worker, value, done, timeout)
        mode = ray.train.CheckpointUploadMode.NO_UPLOAD
        ray.train.report(reported, checkpoint, checkpoint_upload_mode=mode)
        worker.steps_done = done
        agreement.saved(began)

    numbers = run_steps(save, worker.steps_done, stop, is_threatened=agreement.is_due, every=every)
    return _follow(worker, numbers, frame)


def _follow(worker: _Worker, numbers: Iterator[int], frame: FrameType) -> Iterator[int]:
    worker.run.loop_begins(frame)
    del frame
    for number in numbers:
        worker.steps_done = number
        worker.run.step_begins()
        yield number
    worker.run.loop_ends()


def _save(worker: _Worker, value: object, done: int, timeout: float | None) -> Any:
    # An attempt that failed may have left a folder for this step.
    name = broadcast_from_rank_zero(f"checkpoint_{done:06}_{os.urandom(4).hex()}")
    storage = worker.storage
    checkpoint = ray.train.Checkpoint(
        storage.build_checkpoint_path_from_name(name), storage.storage_filesystem
    )
    labels = {
        "steps_done": done,
        "world_size": worker.world_size,
        "process_group": process_group.membership(),
    }

    def save_in(path: str) -> None:
        request = SaveRequest.of(path, worker.rank, labels, timeout, worker.run)
        worker.run.in_loop = True
        request.save(value, Repository(path).begin)

    checkpoints.write(checkpoint, worker.rank, worker.world_size, save_in)
    return checkpoint
