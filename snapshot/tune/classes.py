"""`Trainable`: the checkpoints and the reuse of a class trainable."""

import copy
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from ray import tune

from registry.declarations import declaration_of, declare
from snapshot.codec.code import names
from snapshot.pipeline.source import LoadSource
from snapshot.program import process
from snapshot.program.baseline import Baseline
from snapshot.program.restoring import Destination
from snapshot.ray_compat import actor_classes, tune_trainable, worker_process
from snapshot.tune import cached_values
from snapshot.tune.checkpoints import TrialRun

_OWN = ("_snapshot_run", "_snapshot_next_config")


class Checkpointing:
    """What a class trainable and an RLlib algorithm have in common. It precedes Tune's class."""

    load_options: Mapping[str, Any] = MappingProxyType({})
    """Options of `snapshot.load`, such as `renames`. Its `timeout` holds for saves too."""

    def __init__(self: Any, config: Any = None, *args: Any, **kwargs: Any) -> None:
        earlier = vars(self).get("_snapshot_run")
        self._snapshot_run = run = TrialRun(self._settings_of(config), self.load_options)
        self._snapshot_next_config = None
        if worker_process.is_worker():
            # Tune unpickles the class for each trial, and its globals must exist only once.
            actor_classes.use_written_methods(type(self))
            run.baseline = earlier.baseline if earlier else Baseline(actor=self)
        process.note_set_up()
        super().__init__(config, *args, **kwargs)  # type: ignore[call-arg]

    def save_checkpoint(self: Any, checkpoint_dir: str) -> None:
        """Save every attribute, the actors that they reach, and the state of this process."""
        self._set_up_if_reset()
        trainables = (cls for cls in type(self).__mro__ if issubclass(cls, tune.Trainable))
        name = next(filter(None, map(names.name_of, trainables)))
        self._snapshot_run.save(self, checkpoint_dir, self.iteration, name)

    def load_checkpoint(self: Any, checkpoint_dir: str) -> None:
        """Take the checkpoint's state, and go on with this trial's config."""
        users = declaration_of(type(self)).transient - self._not_the_users()
        if users:  # They keep their values, which must be this trial's.
            self._set_up_if_reset()
        kept = {name: value for name, value in vars(self).items() if name in {*users, *_OWN}}
        kept |= tune_trainable.tunes_attributes(self) | {"_snapshot_next_config": None}
        self._load(self._snapshot_run.open(checkpoint_dir), kept)

    def reset_config(self: Any, new_config: dict[str, Any]) -> bool:
        """Tune loads a checkpoint next. If it does not, the new trial gets a `setup` of its own."""
        baseline = self._snapshot_run.baseline
        self._snapshot_run = TrialRun(self._settings_of(new_config), self.load_options)
        self._snapshot_run.baseline = baseline
        self._snapshot_next_config = tune_trainable.users_config(new_config)
        return True

    def train(self: Any) -> dict[str, Any]:
        self._set_up_if_reset()
        return super().train()  # type: ignore[misc]

    def _set_up_if_reset(self: Any) -> None:
        if (config := self._snapshot_next_config) is None:
            return
        run, arguments = self._snapshot_run, tune_trainable.constructor_arguments(self, config)
        self.stop()
        run.vacate()
        vars(self).clear()
        self._snapshot_run = run
        self.__init__(**arguments)

    def _not_the_users(self) -> set[str]:
        return {*_OWN, *tune_trainable.TUNES_ATTRIBUTES, "config"}


class Trainable(Checkpointing, tune.Trainable):
    """A base class for Tune's class trainables, which need only `setup` and `step`.

    Define `apply_config(self, config)` to put the config's values where the state uses them, such
    as a learning rate into its optimizer. It is called after each load. Without it, a load under
    another config than the checkpoint's raises `RestoreError`.
    """

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.config = new_config
        return super().reset_config(new_config)

    def _settings_of(self, config: dict[str, Any] | None) -> dict[str, Any]:
        return tune_trainable.users_config(config or {})

    def _load(self, source: LoadSource, kept: dict[str, Any]) -> None:
        run: TrialRun = vars(self)["_snapshot_run"]
        if not hasattr(self, "apply_config"):
            remedy = f"Define {type(self).__name__}.apply_config(self, config), to apply the new."
            run.refuse(source, run.changes(source), remedy)
        # A copy, since an attribute that the load overwrites in place may be a part of it.
        kept["config"] = copy.deepcopy(self.config)

        def adjust(destination: Destination, source: LoadSource) -> None:
            destination.root = destination.instance = self
            destination.kept_attributes, destination.is_fresh = kept, True
            destination.protected = cached_values.ids() - {id(self)}

        run.load(source, adjust)
        if hasattr(self, "apply_config"):
            self.apply_config(copy.deepcopy(self.config))


declare(Checkpointing, _OWN)
declare(Trainable, (*tune_trainable.TUNES_ATTRIBUTES, "config"))
