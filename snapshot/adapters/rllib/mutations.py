"""Changes the settings of a built algorithm. RLlib copies its config to each of its parts."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

from ray.rllib.connectors.learner.compute_returns_to_go import ComputeReturnsToGo
from ray.rllib.connectors.learner.general_advantage_estimation import GeneralAdvantageEstimation
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.schedules.scheduler import Scheduler

from snapshot.actors import transfer
from snapshot.ray_compat import tune_trainable

_OPTIMIZERS = {
    "lr": ("default_optimizer",),
    "actor_lr": ("policy",),
    "critic_lr": ("qf", "qf_twin"),
    "alpha_lr": ("alpha",),
}
"""By setting, the names of the optimizers whose rate it is."""
_BATCH_SIZES = ("train_batch_size", "_train_batch_size_per_learner", "rollout_fragment_length")
_READ_AT_EACH_USE = (
    *("num_epochs", "minibatch_size", "shuffle_batch_per_epoch", "grad_clip", "grad_clip_by"),
    *("clip_param", "vf_clip_param", "vf_loss_coeff", "kl_target"),
    *("tau", "target_network_update_freq", "n_step", "training_intensity"),
    *("vtrace_clip_rho_threshold", "vtrace_clip_pg_rho_threshold"),
)
SETTINGS = frozenset(
    {
        *_OPTIMIZERS,
        *_BATCH_SIZES,
        *_READ_AT_EACH_USE,
        "entropy_coeff",
        "kl_coeff",
        "gamma",
        "lambda",
    }
)
"""Those that can be changed, as `AlgorithmConfig.to_dict` spells them."""


def as_dict(cls: Any, config: Any) -> dict[str, Any]:
    """Every setting, in one spelling, of an `AlgorithmConfig` or of a dict that Tune passes."""
    if not hasattr(config, "to_dict"):
        given = copy.deepcopy(tune_trainable.users_config(config or {}))
        config = cls.get_default_config().update_from_dict(given)
    return tune_trainable.users_config(config.to_dict())


def refused(algorithm: Any, keys: Collection[str]) -> list[str]:
    """The keys that `apply` would record in the config without effect."""
    known = set(SETTINGS).intersection(algorithm.get_default_config().to_dict())
    if algorithm._aggregator_actor_manager is not None:
        known -= {*_BATCH_SIZES, "gamma", "lambda"}
    if rates := known.intersection(keys, _OPTIMIZERS):
        names = _in_learners(algorithm, _optimizer_names)[0]
        known -= {key for key in rates if names.isdisjoint(_OPTIMIZERS[key])}
    return [key for key in keys if key not in known]


def apply(algorithm: Any, changes: Mapping[str, Any]) -> None:
    """Call after a load. Raises what RLlib's validation of the new config raises."""
    if not changes:
        return
    trial = algorithm.config.copy(copy_frozen=False)
    _update(trial, changes)
    trial.validate()
    _update(algorithm.config, changes)
    _update(algorithm.learner_group.config, changes)
    steps = algorithm.metrics.peek((ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME), default=0)
    _in_learners(algorithm, _update_learner, changes, steps)
    if (group := algorithm.env_runner_group) is not None:
        _update(group._remote_config, changes)
        if group.local_env_runner is not None:
            _update_runner(group.local_env_runner, changes)
        _in_actors(group._worker_manager.actors(), "env runner", _update_runner, changes)


def _in_learners(algorithm: Any, function: Any, *args: Any) -> list[Any]:
    group = algorithm.learner_group
    if group.is_local:
        return [function(group._learner, *args)]
    return _in_actors(dict(enumerate(group._workers)), "learner", function, *args)


def _in_actors(actors: Mapping[int, Any], noun: str, function: Any, *args: Any) -> list[Any]:
    named = {f"{noun} {number}": actor for number, actor in actors.items()}
    return list(transfer.run_inside(named, function, dict.fromkeys(named, args)).values())


def _update(config: Any, changes: Mapping[str, Any]) -> None:
    was_frozen, config._is_frozen = config._is_frozen, False
    config.update_from_dict(copy.deepcopy(dict(changes)))
    config._per_module_overrides.clear()  # A cache of copies.
    config._is_frozen = was_frozen


def _update_runner(runner: Any, changes: Mapping[str, Any]) -> None:
    _update(runner.config, changes)


def _optimizer_names(learner: Any) -> set[str]:
    """Of those whose rate follows the config, and no scheduler of torch's."""
    if learner.config._torch_lr_scheduler_classes:
        return set()
    return {
        name
        for module in learner.module.keys()  # noqa: SIM118  (it is no dict)
        for name, optimizer in learner.get_optimizers_for_module(module)
        if optimizer in learner._optimizer_lr_schedules
    }


def _update_learner(learner: Any, changes: Mapping[str, Any], steps: int) -> None:
    def schedule(value: Any) -> Any:
        made = Scheduler(value, framework=learner.framework, device=learner._device)
        made.update(timestep=steps)
        return made

    _update(learner.config, changes)
    rates = {name: key for key in changes.keys() & _OPTIMIZERS.keys() for name in _OPTIMIZERS[key]}
    for module in learner.module.keys():  # noqa: SIM118
        config = learner.config.get_config_for_module(module)
        for name, optimizer in learner.get_optimizers_for_module(module):
            if name in rates and optimizer in learner._optimizer_lr_schedules:
                # RLlib sets the optimizer's rate from this after each update.
                rate = learner._optimizer_lr_schedules[optimizer] = schedule(config[rates[name]])
                learner._set_optimizer_lr(optimizer, lr=rate.get_current_value())
        if "entropy_coeff" in changes:
            learner.entropy_coeff_schedulers_per_module[module] = schedule(config.entropy_coeff)
        if "kl_coeff" in changes:  # It is made again from the config at its next use.
            getattr(learner, "curr_kl_coeffs_per_module", {}).pop(module, None)
    for connector in getattr(learner._learner_connector, "connectors", ()):
        if "gamma" in changes and isinstance(
            connector, GeneralAdvantageEstimation | ComputeReturnsToGo
        ):
            connector.gamma = changes["gamma"]
        if "lambda" in changes and isinstance(connector, GeneralAdvantageEstimation):
            connector.lambda_ = changes["lambda"]
