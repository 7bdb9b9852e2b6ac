"""What `load` and `copy_state` do for a Tune `Trainable`, whose config belongs to its trial."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from snapshot import codec
from snapshot.core import config_text
from snapshot.errors import RestoreError, SnapshotWarning
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.ray_compat import tune_trainable

ROOT_CLASS = "root_class"
"""In a snapshot's `loop`: the name of the class of a root that was saved without it."""


def instance_for(source: LoadSource, options: LoadOptions) -> Any:
    """What takes the state of a class trainable's checkpoint. None for any other snapshot."""
    if (name := source.catalog.loop.get(ROOT_CLASS)) is None:
        return None
    cls = codec.bind([], renames=options.renames, extra_names=[name]).extras[name]
    if options.into is None:
        return cls.__new__(cls)
    if not isinstance(options.into, cls):
        raise RestoreError(f"the snapshot holds a {name}, and into= is a {type(options.into)}")
    return options.into


@contextmanager
def keeping_config(target: object) -> Iterator[None]:
    """Around a block that overwrites `target`, and would so undo a mutation of its config."""
    if not tune_trainable.is_trainable(target) or vars(target).get("config") is None:
        yield
        return
    own = {name: value for name, value in vars(target).items() if name.startswith("_snapshot_")}
    with ExitStack() as afterwards:
        if not tune_trainable.is_algorithm(target):
            afterwards.enter_context(_of_trainable(target))
        elif tune_trainable.is_trials_process():  # Elsewhere a copy is meant to take the config.
            afterwards.enter_context(_of_algorithm(target))
        yield
        vars(target).update(own)


@contextmanager
def _of_trainable(target: Any) -> Iterator[None]:
    own = tune_trainable.tunes_attributes(target) | {"config": copy.deepcopy(target.config)}
    yield
    theirs = vars(target).get("config") or {}
    vars(target).update(own)
    if hasattr(target, "apply_config"):
        target.apply_config(copy.deepcopy(target.config))
    else:
        old, new = config_text.of_config(theirs), config_text.of_config(target.config)
        _warn(target, config_text.changed(old, new), old, new, "Define apply_config(config)")


@contextmanager
def _of_algorithm(target: Any) -> Iterator[None]:
    from snapshot.adapters.rllib import mutations  # Late, since it imports RLlib.

    wanted = mutations.as_dict(type(target), target.config)
    yield
    old, new = config_text.of_config(target.config.to_dict()), config_text.of_config(wanted)
    keys = [key for key in config_text.changed(old, new) if key in mutations.SETTINGS]
    others = [key for key in config_text.changed(old, new) if key in old and key not in keys]
    if tune_trainable.is_trial(target):
        others += mutations.refused(target, keys)
        mutations.apply(target, {key: wanted[key] for key in keys if key not in others})
    else:
        others += keys
    _warn(target, others, old, new, "Give Tune snapshot.tune.trainable(cls)")


def _warn(
    target: object, keys: list[str], old: dict[str, str], new: dict[str, str], remedy: str
) -> None:
    if keys:
        warnings.warn(
            f"this {type(target).__name__} has taken a state that was trained under another "
            f"config, and may continue with the old values\n{config_text.table(keys, old, new)}\n"
            f"{remedy}, which applies the trial's config after each load.",
            SnapshotWarning,
            stacklevel=2,
        )
