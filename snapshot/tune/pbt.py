"""`PopulationBasedTraining`: synchronous, seeded, and resumed from its last whole generation."""

import hashlib
import math
import random
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from ray.tune import schedulers
from ray.tune.experiment import Trial

from snapshot.core.validate import whole
from snapshot.ray_compat import tune_scheduler
from snapshot.tune.functions import STEPS_LEFT
from snapshot.tune.generations import Generation, GenerationLog

_NOT_REPEATABLE = (
    *("time_total_s", "time_this_iter_s", "timestamp"),
    *("time_since_restore", "iterations_since_restore", "timesteps_since_restore"),
)


class PopulationBasedTraining(schedulers.PopulationBasedTraining):
    """Tune's scheduler of that name, for an experiment that `Tuner.restore` resumes exactly.

    It takes the same arguments, and is always synchronous. Once every trial has paused and saved,
    it exploits and explores, and commits a record of the generation. A resume starts from there.

    Args:
        time_attr: A count in the results. A clock would differ from run to run.
        seed: Decides the donors, the mutations, and the values that a config lacks at the start.
    """

    def __init__(
        self,
        time_attr: str = "training_iteration",
        *args: Any,
        seed: int = 0,
        synch: bool = True,
        **options: Any,
    ) -> None:
        if not synch:
            raise ValueError(
                "synch=False lets timing decide who exploits whom, so no resume is exact: leave it "
                "out, or use ray.tune.schedulers.PopulationBasedTraining"
            )
        if time_attr in _NOT_REPEATABLE:
            raise ValueError(
                f"time_attr={time_attr!r} would differ after a resume: use a count, such as "
                '"training_iteration"'
            )
        super().__init__(time_attr, *args, synch=True, **options)
        self._seed, self._counter = whole("seed", seed, least=0), time_attr
        self._generation = Generation(0, max(tune_scheduler.periods(self)))
        self._arrived: dict[Trial, float] = {}
        """The time of each trial that has done its share of this generation."""
        self._added, self._samples = 0, 1
        self._log: GenerationLog | None = None
        self._token, self._is_unpickled = uuid.uuid4().hex, False

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`Tuner.restore` gets the scheduler as it was before the experiment began."""
        self.__dict__.update(state, _is_unpickled=True)

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        self._samples = spec.get("num_samples", 1)
        return super().set_search_properties(metric, mode, **spec)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._arrived.pop(trial, None)
        if not tune_scheduler.knows(self, trial):  # Tune adds a trial again after a failure.
            with self._seeded("start", self._added):
                super().on_trial_add(tune_controller, trial)
            self._added += 1

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if self._counter not in result or tune_scheduler.metric(self) not in result:
            return super().on_trial_result(tune_controller, trial, result)  # It says so.
        time = result[self._counter]
        if time < self._generation.end or not _can_pause(result):
            return self.CONTINUE
        tune_scheduler.note_score(self, trial, time, result)
        self._arrived[trial] = time
        return self.PAUSE

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune calls this at each turn of its loop, before it starts any trial."""
        trials = sorted(tune_controller.get_trials(), key=lambda trial: trial.trial_id)
        if not trials:
            return None
        if self._log is None:
            self._log = GenerationLog(tune_scheduler.unwrapped(tune_controller), self._token)
            if self._is_unpickled:
                self._log.refuse_false_restart(trials, self._samples)
            self._generation = self._log.begin(trials, self._generation)
        live = [trial for trial in trials if not trial.is_finished()]
        if live and all(trial in self._arrived and trial.status == Trial.PAUSED for trial in live):
            with self._log.exploiting(live):
                self._end_generation(tune_controller, trials, live)
            self._log.commit(trials, self._generation)
        waiting = [trial for trial in live if trial not in self._arrived]
        paused = (trial for trial in waiting if trial.status == Trial.PAUSED)
        pending = (trial for trial in waiting if trial.status == Trial.PENDING)
        return next(paused, None) or next(pending, None)

    def _end_generation(self, controller: Any, trials: list[Trial], live: list[Trial]) -> None:
        number, end = self._generation
        tune_scheduler.perturb(
            self, controller, live, lambda trial: self._seeded(number, trials.index(trial))
        )
        _, interval = tune_scheduler.periods(self)
        passed = math.floor((max(self._arrived[trial] for trial in live) - end) / interval)
        self._generation = Generation(number + 1, end + (passed + 1) * interval)
        self._arrived.clear()

    @contextmanager
    def _seeded(self, *key: object) -> Iterator[None]:
        """Tune and the user's own mutations draw from the global generators."""
        digest = hashlib.sha256(repr((self._seed, *key)).encode()).digest()
        before = random.getstate(), np.random.get_state(legacy=False)
        random.seed(digest)
        np.random.seed(int.from_bytes(digest[:4]))
        try:
            yield
        finally:
            random.setstate(before[0])
            np.random.set_state(before[1])


def _can_pause(result: dict[str, Any]) -> bool:
    """A function must be able to save there, and have a step left to train with a mutation."""
    if STEPS_LEFT in result:
        return bool(result[STEPS_LEFT] != 0)
    return result.get("checkpoint_dir_name", "") is not None
