"""The inside of Tune's `PopulationBasedTraining`, and of its trials and its controller."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from snapshot.ray_compat import probe

probe.module("ray.tune.schedulers.pbt")


def metric(scheduler: Any) -> str:
    return scheduler._metric


def periods(scheduler: Any) -> tuple[float, float]:
    """The burn-in period and the interval between perturbations."""
    return scheduler._burn_in_period, scheduler._perturbation_interval


def knows(scheduler: Any, trial: Any) -> bool:
    return trial in scheduler._trial_state


def note_score(scheduler: Any, trial: Any, time: float, result: dict[str, Any]) -> None:
    scheduler._save_trial_state(scheduler._trial_state[trial], time, result, trial)


def perturb(
    scheduler: Any,
    controller: Any,
    trials: list[Any],
    seeded: Callable[[Any], AbstractContextManager[None]],
) -> None:
    """Exploit and explore among paused trials. Their order breaks ties."""
    states = scheduler._trial_state
    for trial in trials:
        states[trial] = states.pop(trial)
    lower, upper = scheduler._quantiles()
    for trial in (*upper, *lower):
        with seeded(trial):
            scheduler._checkpoint_or_exploit(trial, controller, upper, lower)


def unwrapped(controller: Any) -> Any:
    """A scheduler is given a wrapper, which logs a warning for most attributes."""
    return controller._tune_controller


def set_status(controller: Any, trial: Any, status: str) -> None:
    controller._set_trial_status(trial, status)
    live = controller.get_live_trials()
    (live.discard if trial.is_finished() else live.add)(trial)


def experiment_folder(trial: Any) -> tuple[Any, str]:
    """A pyarrow file system, and the path in it."""
    return trial.storage.storage_filesystem, trial.storage.experiment_fs_path


def samples_and_keys(tuner_state: dict[str, Any]) -> tuple[int, set[str]]:
    """The `num_samples` of a pickled `Tuner`, and the outermost keys of its `param_space`."""
    keys = tuner_state.get("__flattened_param_space_keys") or ()
    return tuner_state["_tune_config"].num_samples, {key.partition("/")[0] for key in keys}


def checkpoint_config(trial: Any) -> Any:
    return trial.run_metadata.checkpoint_manager.checkpoint_config


def progress_of(trial: Any) -> tuple[Any, int]:
    """The trial's results, failures and checkpoints, and the number of its last checkpoint."""
    return trial.run_metadata, trial.storage.current_checkpoint_index


def has_fewer_failures(trial: Any, progress: tuple[Any, int]) -> bool:
    return trial.run_metadata.num_failures < progress[0].num_failures


def set_progress(trial: Any, progress: tuple[Any, int], locate: Callable[[Any], Any]) -> None:
    """`locate` gives a checkpoint as it is today, or None if it is gone."""
    trial.run_metadata, trial.storage.current_checkpoint_index = progress
    manager = trial.run_metadata.checkpoint_manager
    for result in {*manager._checkpoint_results, manager._latest_checkpoint_result} - {None}:
        result.checkpoint = locate(result.checkpoint)
    manager._checkpoint_results = [each for each in manager._checkpoint_results if each.checkpoint]
    if (latest := manager._latest_checkpoint_result) and not latest.checkpoint:
        manager._latest_checkpoint_result = None
    trial.run_metadata.invalidate_cache()


def resume_from(trial: Any, checkpoint: Any) -> None:
    """In place of the trial's latest checkpoint. With None, the trial starts anew."""
    manager = trial.run_metadata.checkpoint_manager
    latest = manager._latest_checkpoint_result
    manager._latest_checkpoint_result = checkpoint and type(latest)(checkpoint, latest.metrics)
    trial.run_metadata.invalidate_cache()
