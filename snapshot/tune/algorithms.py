"""`trainable`: an RLlib algorithm with exact checkpoints, and mutations that take effect."""

import copy
import functools
from typing import Any

from ray.tune.registry import get_trainable_cls

from registry.declarations import declare
from snapshot.core.catalog import Kind
from snapshot.pipeline.source import LoadSource
from snapshot.program.restoring import Destination
from snapshot.tune.checkpoints import TrialRun
from snapshot.tune.classes import Checkpointing

_REMEDY = (
    "RLlib reads these only as it builds an algorithm. Do not mutate them, or apply them in an "
    "apply_config(self, config) of your own subclass."
)


@functools.cache
def trainable(algorithm: type | str) -> type:
    """A subclass of an RLlib algorithm, such as `PPO` or `"PPO"`, to give to a `Tuner`.

    After an exploit it applies the mutated settings to its learners and env runners. One that it
    cannot apply raises `RestoreError`, unless the class has an `apply_config(self, config)`.
    """
    from ray.rllib.algorithms.algorithm import Algorithm  # Late, since it imports torch.

    cls = get_trainable_cls(algorithm) if isinstance(algorithm, str) else algorithm
    if not (isinstance(cls, type) and issubclass(cls, Algorithm)):
        raise TypeError(
            f"trainable takes a class of RLlib's algorithms, such as PPO, not {algorithm!r}: "
            "derive any other class from snapshot.tune.Trainable"
        )
    if issubclass(cls, Checkpointing):
        return cls
    metaclass: Any = type(cls)
    return metaclass(cls.__name__, (AlgorithmCheckpointing, cls), {"__module__": __name__})


class AlgorithmCheckpointing(Checkpointing):
    """The config travels with the state, and then the trial's changes to it are applied."""

    def reset(self: Any, *args: Any, **kwargs: Any) -> bool:
        own = self.config
        try:
            return super().reset(*args, **kwargs)  # type: ignore[misc]
        finally:
            self.config = own  # Tune has put its dict there.

    def _settings_of(self: Any, config: Any) -> dict[str, Any]:
        from snapshot.adapters.rllib import mutations

        self._snapshot_settings = mutations.as_dict(type(self), config)
        return self._snapshot_settings

    def _not_the_users(self) -> set[str]:
        return {*super()._not_the_users(), "_snapshot_settings"}

    def _load(self: Any, source: LoadSource, kept: dict[str, Any]) -> None:
        from ray.rllib.callbacks.utils import make_callback

        from snapshot.adapters.rllib import mutations

        run: TrialRun = self._snapshot_run
        wanted = kept["_snapshot_settings"] = self._snapshot_settings
        keys = run.changes(source, common=True)  # Another Ray may have other settings.
        if not hasattr(self, "apply_config"):
            run.refuse(source, mutations.refused(self, keys), _REMEDY)

        def adjust(destination: Destination, source: LoadSource) -> None:
            destination.instance, destination.kept_attributes = self, kept
            # The adapter keeps the env runners and learners. Only other actors need pairing.
            if any(node.kind is Kind.ACTOR for node in source.catalog.nodes):
                destination.root, destination.is_fresh = self, True

        run.load(source, adjust)
        mutations.apply(self, {key: wanted[key] for key in keys})
        if hasattr(self, "apply_config"):
            self.apply_config(copy.deepcopy(wanted))
        make_callback(
            "on_checkpoint_loaded",
            self.callbacks,
            self.config.callbacks_on_checkpoint_loaded,
            kwargs={"algorithm": self},
        )


declare(AlgorithmCheckpointing, ["_snapshot_settings"])
