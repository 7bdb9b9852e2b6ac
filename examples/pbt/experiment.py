"""The members, their mutations and their progress. None of it is code for saving."""

import random
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from ray import tune
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

import snapshot.tune

TRAINABLE = snapshot.tune.trainable(PPO)


def search_space(members: int, seed: int, batch_size: int) -> dict[str, Any]:
    config = (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=4)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[32, 32]))
        .training(train_batch_size_per_learner=batch_size, minibatch_size=64, num_epochs=4)
        .reporting(metrics_num_episodes_for_smoothing=20)
        .debugging(seed=seed, log_sys_usage=False)
    )
    return config.to_dict() | {"lr": tune.grid_search(np.geomspace(1e-5, 3e-3, members).tolist())}


def explore(config: dict[str, Any]) -> dict[str, Any]:
    factor = random.choice([0.5, 2.0])  # The scheduler has seeded this generator.
    print(f"the worst member takes after the best, at {factor} times its rate", flush=True)
    return config | {"lr": config["lr"] * factor}


class Rows(tune.Callback):
    """Prints each iteration once all members have done it: return, and the optimizer's rate."""

    def __init__(self, members: int) -> None:
        self.members = members
        self.rows: dict[int, dict[str, str]] = defaultdict(dict)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any
    ) -> None:
        number = result["training_iteration"]
        score = result["env_runners"].get("episode_return_mean", 0.0)
        rate = result["learners"]["default_policy"]["default_optimizer_learning_rate"]
        self.rows[number][trial.trial_id] = f"{score:5.1f} at {rate:.1e}"
        if len(self.rows[number]) == self.members:
            row = "  ".join(text for _, text in sorted(self.rows.pop(number).items()))
            print(f"iteration {number:3}  {row}", flush=True)


def new_tuner(folder: Path, space: dict[str, Any], members: int, iterations: int, seed: int) -> Any:
    scheduler = snapshot.tune.PopulationBasedTraining(
        metric="env_runners/episode_return_mean",
        mode="max",
        perturbation_interval=3,
        quantile_fraction=0.5 / members,  # One member at each end.
        custom_explore_fn=explore,
        seed=seed,
    )
    return tune.Tuner(
        TRAINABLE,
        param_space=space,
        tune_config=tune.TuneConfig(scheduler=scheduler),
        run_config=tune.RunConfig(
            name=folder.name,
            storage_path=str(folder.parent),
            stop={"training_iteration": iterations},
            checkpoint_config=tune.CheckpointConfig(num_to_keep=3),
            callbacks=[Rows(members)],
            verbose=0,
        ),
    )
