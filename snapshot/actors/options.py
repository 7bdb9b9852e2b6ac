"""An actor's Ray options, as the plain data that a manifest can hold, and back."""

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray.util import scheduling_strategies as strategies

from snapshot.actors.preload.plan import without_launcher
from snapshot.actors.runtime.state import runtime
from snapshot.ray_compat import (
    actor_options,
    gcs,
    this_worker,
    tune_trainable,
)

_NOT_RECORDED = frozenset(
    {
        "get_if_exists",
        # The placement group is recorded in one spelling: as a scheduling strategy.
        "placement_group",
        "placement_group_bundle_index",
        "placement_group_capture_child_tasks",
    }
)
UNSET = {
    **dict.fromkeys(("accelerator_type", "label_selector", "memory", "num_gpus", "resources")),
    **dict.fromkeys(("lifetime", "name", "namespace")),
    **dict.fromkeys(("max_restarts", "max_task_retries"), 0),
}
"""What it means when a plain actor's record lacks one of these, whatever its class asks for."""


def to_plain(options: Mapping[str, Any]) -> dict[str, Any]:
    plain = {name: value for name, value in options.items() if name not in _NOT_RECORDED}
    if "scheduling_strategy" in plain:
        plain["scheduling_strategy"] = _plain_strategy(plain["scheduling_strategy"])
    return json.loads(json.dumps(plain, default=lambda number: number.item()))


def _plain_strategy(strategy: Any) -> Any:
    if isinstance(strategy, strategies.PlacementGroupSchedulingStrategy):
        if strategy.placement_group is None or strategy.placement_group.is_empty:
            return "DEFAULT"
        return {
            "placement_group": strategy.placement_group.id.hex(),
            "bundle": strategy.placement_group_bundle_index,
            "capture_child_tasks": strategy.placement_group_capture_child_tasks,
        }
    if isinstance(strategy, strategies.NodeAffinitySchedulingStrategy):
        return {"node_id": strategy.node_id, "soft": strategy.soft}
    if isinstance(strategy, strategies.NodeLabelSchedulingStrategy):
        return {"hard_labels": _labels(strategy.hard), "soft_labels": _labels(strategy.soft)}
    return strategy


def _labels(expressions: Any) -> dict[str, list[str]]:
    return {
        each.key: [type(each.operator).__name__, *getattr(each.operator, "values", ())]
        for each in expressions
    }


def group_of(options: Mapping[str, Any]) -> Any:
    """The placement group that plain options name: its id while live, its node once saved."""
    strategy = options.get("scheduling_strategy")
    return strategy.get("placement_group") if isinstance(strategy, dict) else None


def with_group(options: Mapping[str, Any], group: int) -> dict[str, Any]:
    strategy = {**options["scheduling_strategy"], "placement_group": group}
    return {**options, "scheduling_strategy": strategy}


def from_plain(options: Mapping[str, Any], groups: Callable[[int], Any]) -> dict[str, Any]:
    strategy = options.get("scheduling_strategy")
    if not isinstance(strategy, dict):
        return dict(options)
    if "placement_group" in strategy:
        built = strategies.PlacementGroupSchedulingStrategy(
            groups(strategy["placement_group"]), strategy["bundle"], strategy["capture_child_tasks"]
        )
    elif "node_id" in strategy:
        # A node's id ends with its cluster, and a hard wish for a node that is gone is fatal.
        alive = {node["NodeID"] for node in gcs.nodes() if node["Alive"]}
        here = strategy["node_id"] in alive
        built = strategies.NodeAffinitySchedulingStrategy(**strategy) if here else "DEFAULT"
    else:
        hard, soft = (
            {key: getattr(strategies, kind)(*values) for key, (kind, *values) in labels.items()}
            for labels in (strategy["hard_labels"], strategy["soft_labels"])
        )
        built = strategies.NodeLabelSchedulingStrategy(hard, soft=soft)
    return {**options, "scheduling_strategy": built}


@functools.cache
def own_options() -> dict[str, Any]:
    """The options of this process's actor, with what it inherited from the one that made it."""
    context = ray.get_runtime_context()
    options = actor_options.read_back() if runtime.options is None else dict(runtime.options)
    options.pop("runtime_env", None)
    if runtime_env := _without(
        without_launcher(context.runtime_env), this_worker.job_runtime_env()
    ):
        options["runtime_env"] = runtime_env
    if (group := context.get_placement_group_id()) and group_of(options) is None:
        options["scheduling_strategy"] = {
            "placement_group": group,
            "bundle": actor_options.own_bundle(),
            "capture_child_tasks": None,
        }
    return options


def without_trial_credentials(options: dict[str, Any]) -> dict[str, Any]:
    """Less the secrets that the actor has inherited from the trial that this process belongs to.

    A restored actor inherits them again, from the trial that loads it.
    """
    environment = options.get("runtime_env") or {}
    variables = environment.get("env_vars") or {}
    if not (secrets := variables.keys() & tune_trainable.CREDENTIALS):
        return options
    own = ray.get_runtime_context().runtime_env.get("env_vars") or {}
    if tune_trainable.TRIAL_VARIABLE not in own:
        return options
    inherited = {name for name in secrets if own.get(name) == variables[name]}
    kept = {name: value for name, value in variables.items() if name not in inherited}
    return {**options, "runtime_env": {**environment, "env_vars": kept}}


def _without(runtime_env: dict[str, Any], job: dict[str, Any]) -> dict[str, Any]:
    """The job's share, such as its uploaded folder, is for the next job to bring."""
    own = {
        key: _without(value, job.get(key) or {}) if key == "env_vars" else value
        for key, value in runtime_env.items()
        if value != job.get(key) and key != actor_options.VERSION_STAMP
    }
    return {key: value for key, value in own.items() if value != {}}
