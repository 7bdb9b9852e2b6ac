"""The record of a PBT experiment's last whole generation, in the experiment's own folder.

Tune writes its own state every ten seconds or so, wherever each trial happens to be. A resume
takes from there only which trials exist, and from the record all else.
"""

import pickle
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow.fs
from ray.tune import Checkpoint
from ray.tune.experiment import Trial

from snapshot.core import config_text
from snapshot.core.log import log
from snapshot.errors import RestoreError
from snapshot.ray_compat import if_imported, tune_scheduler

_FOLDER = "snapshot_pbt"
_RECORD = "generation"
_TUNES_STATE = ("experiment_state-", "basic-variant-state-")
_TUNER = "tuner.pkl"
_FORMAT = 1


class Generation(NamedTuple):
    """Its number, from 0, and the time at which each trial pauses."""

    number: int
    end: float


@dataclass(frozen=True)
class _TrialRecord:
    """One trial as a generation begins."""

    status: str
    config: dict[str, Any]
    experiment_tag: str
    progress: tuple[Any, int]
    checkpoint: str | None


class GenerationLog:
    """Commits each generation, and at a resume puts the trials back to the last one."""

    def __init__(self, controller: Any, token: str) -> None:
        self._controller, self._token = controller, token
        self._files, self._experiment = tune_scheduler.experiment_folder(controller.get_trials()[0])
        self._folder = posixpath.join(self._experiment, _FOLDER)
        self._known_to_tune = 0
        self._ancestors: dict[str, str] = {}
        """By trial, the one whose first config its own descends from."""

    def refuse_false_restart(self, trials: list[Trial], samples: int) -> None:
        """If `Tuner.restore` cannot read Tune's state, Tune begins anew, and with one sample."""
        if self._controller.resumed:
            return
        if self._read() is not None:
            self._mend_tunes_state()
        if not self._exists(path := posixpath.join(self._experiment, _TUNER)):
            return
        with self._files.open_input_stream(path) as file:
            wanted, keys = tune_scheduler.samples_and_keys(pickle.loads(file.readall()))
        if samples != wanted or not keys <= {str(k).partition("/")[0] for k in trials[0].config}:
            self._files.delete_file(path)
            raise RestoreError(
                f"{self._experiment} was stopped before any trial began, and Tune cannot restore "
                "its search. Tuner.can_restore is now False for it: start it with a new Tuner"
            )

    def begin(self, trials: list[Trial], first: Generation) -> Generation:
        record = self._read() if self._controller.resumed else None
        self._ancestors = record["ancestors"] if record else {}
        configs = {trial.trial_id: trial.config for trial in trials}
        for trial in trials:
            if record is not None and (name := trial.trial_id) in record["trials"]:
                saved = _TrialRecord(**record["trials"][name])
                self._put_back(trial, saved, record)
                today = configs[self._ancestors.get(name, name)]
                trial.set_config(_with_todays_objects(saved.config, today))
            elif self._controller.resumed and not trial.is_finished():
                tune_scheduler.resume_from(trial, None)
        if record is None:
            self.commit(trials, first)
            return first
        log.info("%s: resuming at generation %d", self._experiment, record["generation"][0])
        return Generation(*record["generation"])

    @contextmanager
    def exploiting(self, trials: list[Trial]) -> Iterator[None]:
        """Around the exploits. A trial that takes another's checkpoint takes its config too."""
        by_checkpoint = {
            trial.checkpoint.path: self._ancestors.get(trial.trial_id, trial.trial_id)
            for trial in trials
            if trial.checkpoint
        }
        yield
        for trial in trials:
            if trial.checkpoint:
                self._ancestors[trial.trial_id] = by_checkpoint[trial.checkpoint.path]

    def commit(self, trials: list[Trial], generation: Generation) -> None:
        self._files.create_dir(self._folder)
        if len(trials) != self._known_to_tune:
            for trial in trials:  # Or a resume from this state would give it a second folder.
                trial.init_local_path()
            self._controller.checkpoint(force=True, wait=True)
            self._copy_tunes_state(self._experiment, self._folder)
            self._known_to_tune = len(trials)
        for trial in trials:
            if trial.checkpoint and not trial.is_finished():
                self._keep_checkpoint(trial, generation)
        record = {
            "format": _FORMAT,
            "token": self._token,
            "experiment": self._experiment,
            "generation": tuple(generation),
            "ancestors": self._ancestors,
            "trials": {trial.trial_id: vars(_record_of(trial)) for trial in trials},
        }
        self._write(_RECORD, self._folder, if_imported.cloudpickle_in_use().dumps(record))
        in_use = {trial.checkpoint.path for trial in trials if trial.checkpoint}
        for entry in self._list(self._folder):
            if entry.type == pyarrow.fs.FileType.Directory and entry.path not in in_use:
                self._files.delete_dir(entry.path)

    def _keep_checkpoint(self, trial: Trial, generation: Generation) -> None:
        """With `num_to_keep`, Tune may delete it before the next generation is committed."""
        if tune_scheduler.checkpoint_config(trial).num_to_keep is not None:
            copy = posixpath.join(self._folder, f"{generation.number:06}_{trial.trial_id}")
            self._files.create_dir(copy)
            pyarrow.fs.copy_files(
                trial.checkpoint.path,
                copy,
                source_filesystem=trial.checkpoint.filesystem,
                destination_filesystem=self._files,
                use_threads=False,
            )
            tune_scheduler.resume_from(trial, Checkpoint(copy, self._files))

    def _put_back(self, trial: Trial, saved: _TrialRecord, record: dict[str, Any]) -> None:
        def locate(checkpoint: Checkpoint) -> Checkpoint | None:
            path = self._experiment + checkpoint.path.removeprefix(record["experiment"])
            return Checkpoint(path, self._files) if self._exists(path) else None

        status = saved.status if saved.status in (Trial.TERMINATED, Trial.ERROR) else Trial.PENDING
        if status == Trial.ERROR and not tune_scheduler.has_fewer_failures(trial, saved.progress):
            status = trial.status  # Tune knew of the failure, and has followed `resume_errored`.
        tune_scheduler.set_progress(trial, saved.progress, locate)
        if saved.checkpoint and not trial.checkpoint and status == Trial.PENDING:
            raise RestoreError(
                f"trial {trial.trial_id} cannot be resumed, since {self._experiment} has lost "
                f"{posixpath.relpath(saved.checkpoint, record['experiment'])}: put it back"
            )
        trial.set_experiment_tag(saved.experiment_tag)
        tune_scheduler.set_status(self._controller, trial, status)

    def _read(self) -> dict[str, Any] | None:
        """None unless there is one of this experiment: another may have used the folder before."""
        if not self._exists(path := posixpath.join(self._folder, _RECORD)):
            return None
        try:
            with self._files.open_input_stream(path) as file:
                record = pickle.loads(file.readall())
            if record["format"] != _FORMAT:
                raise ValueError(f"its format is {record['format']}")
        except Exception as error:
            if not self._controller.resumed:
                return None
            raise RestoreError(
                f"{path} cannot be read ({error!r}): resume with the code and the versions that "
                "wrote it, or delete it to start every trial again"
            ) from error
        return record if record["token"] == self._token else None

    def _mend_tunes_state(self) -> None:
        """Tune does not write its state atomically."""
        for entry in self._list(self._experiment):
            if entry.base_name.startswith(_TUNES_STATE):
                self._files.delete_file(entry.path)
        self._copy_tunes_state(self._folder, self._experiment)
        raise RestoreError(
            f"Tune could not read its own state in {self._experiment}, and would have started "
            "over. An earlier copy has been put in its place: call Tuner.restore again"
        )

    def _copy_tunes_state(self, source: str, target: str) -> None:
        for entry in self._list(source):
            if entry.base_name.startswith(_TUNES_STATE):
                with self._files.open_input_stream(entry.path) as file:
                    self._write(entry.base_name, target, file.readall())

    def _write(self, name: str, folder: str, data: bytes) -> None:
        draft = posixpath.join(self._folder, "draft")
        with self._files.open_output_stream(draft) as file:
            file.write(data)
        self._files.move(draft, posixpath.join(folder, name))

    def _exists(self, path: str) -> bool:
        return bool(self._files.get_file_info(path).type != pyarrow.fs.FileType.NotFound)

    def _list(self, folder: str) -> list[Any]:
        return self._files.get_file_info(pyarrow.fs.FileSelector(folder))


def _record_of(trial: Trial) -> _TrialRecord:
    progress, path = tune_scheduler.progress_of(trial), trial.checkpoint and trial.checkpoint.path
    return _TrialRecord(trial.status, trial.config, trial.experiment_tag, progress, path)


def _with_todays_objects(saved: Any, today: Any) -> Any:
    """`Tuner.restore(param_space=)` brings new refs and code, and with them the first values."""
    if type(saved) is dict and type(today) is dict:
        return {key: _with_todays_objects(value, today.get(key)) for key, value in saved.items()}
    if type(saved) in (list, tuple) and type(today) in (list, tuple) and len(saved) == len(today):
        return type(saved)(map(_with_todays_objects, saved, today))
    return today if config_text.of_value(saved) == config_text.of_value(today) else saved
