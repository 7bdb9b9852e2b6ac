"""The `Algorithm` itself."""

import warnings
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.tune.utils.util import UtilMonitor

from registry import Refusal, Registrar
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.codec import spares
from snapshot.codec.types.instance_state import replace_attributes
from snapshot.errors import SnapshotWarning

registrar = Registrar("snapshot.rllib")

_VERSION = "__ray_version__"
_OLD_GROUPS = "__old_groups__"
_REDIRECTION = (
    "_stdout_context",
    "_stdout_fp",
    "_stdout_stream",
    "_stderr_context",
    "_stderr_fp",
    "_stderr_stream",
    "_stderr_logging_handler",
)
"""How Tune copies a trial's output into files."""
_PLACE = ("_logdir", "_storage", "_trial_info", "_local_ip", "_monitor", *_REDIRECTION)
"""Where an algorithm runs, as against what it has learnt. The target of a copy keeps its own."""
_GROUPS = ("env_runner_group", "eval_env_runner_group", "learner_group")


@dataclass(frozen=True)
class _OldGroups:
    """Comes first in a state, and loads as the groups that the algorithm has at that moment.

    It has some if it is the target of a copy, or if a recipe has just built it. They are offered
    to the saved groups that follow, which then need no new actors.
    """

    algorithm: Any


def _get_state(algorithm: Any) -> Attributes:
    require(algorithm, "config", "offline_data", "_aggregator_actor_manager", *_GROUPS, *_PLACE)
    if not algorithm.config.enable_env_runner_and_connector_v2:
        raise Refusal(
            "it is on RLlib's older API stack: build it in a recipe with get_state and set_state"
        )
    if algorithm.offline_data is not None or algorithm._aggregator_actor_manager is not None:
        raise Refusal(
            "offline data and aggregator actors have batches under way that cannot be captured: "
            "use num_aggregator_actors_per_learner=0, or a recipe with get_state and set_state"
        )
    attributes = attributes_of(algorithm, "_monitor", *_REDIRECTION)
    attributes |= {"_storage": None, "_trial_info": None}  # A copy is no trial of Tune's.
    return {_OLD_GROUPS: _OldGroups(algorithm), **attributes, _VERSION: ray.__version__}


def _set_state(algorithm: Any, state: Attributes) -> None:
    if state[_VERSION] != ray.__version__:
        warnings.warn(
            f"this {type(algorithm).__name__} was saved under Ray {state[_VERSION]} and is loaded "
            f"under {ray.__version__}, whose RLlib may expect other attributes: if it fails, load "
            "it under the first and move it with RLlib's save_to_path",
            SnapshotWarning,
            stacklevel=2,
        )
    place = {name: vars(algorithm)[name] for name in _PLACE if name in vars(algorithm)}
    if not place:
        place = dict.fromkeys(_REDIRECTION)
        place["_monitor"] = UtilMonitor(start=state["config"].log_sys_usage)
    replace_attributes(algorithm, {**state, **place})
    del vars(algorithm)[_VERSION]
    for unused in _spares().withdraw(vars(algorithm).pop(_OLD_GROUPS)):
        # `into=` fills a group at the same path without taking it as a spare.
        if all(unused is not state.get(name) for name in _GROUPS):
            (unused.shutdown if isinstance(unused, LearnerGroup) else unused.stop)()


def _offer_groups(algorithm: Any) -> list[object]:
    groups = [group for name in _GROUPS if (group := vars(algorithm).get(name)) is not None]
    _spares().unused += groups
    return groups


def _spares() -> spares.Spares:
    return spares.current.get() or spares.Spares()  # Plain pickle has none.


adapt(registrar, Algorithm, _get_state, _set_state)
registrar.adapter(_OldGroups, get_state=attrgetter("algorithm"), rebuild=_offer_groups)
spares.costly_types.append(Algorithm)
