"""A main script: `KIND FOLDER [OPTION=VALUE...]` runs or resumes PBT, and prints how it ended."""

import hashlib
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import ray
from ray import tune

import snapshot

KIND, FOLDER = sys.argv[1], Path(sys.argv[2])
OPTIONS = {"cpus": 1, "reuse": 1, "helper": 0, "steps": 6, "keep": 0, "runners": 0, "failures": 0}
OPTIONS |= {"refs": 0}  # Whether the trials differ by a ref in their configs.
OPTIONS |= {"scheduler": 2}  # 0 is none, and 1 is Tune's own asynchronous PBT.
OPTIONS |= {key: int(value) for key, value in (each.split("=") for each in sys.argv[3:])}
STEPS_TAKEN = 0


@ray.remote(num_cpus=1)
class Noise:
    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def draw(self):
        return self.generator.normal()


class Model:
    """Depends on its own generator, the global ones, a global, and perhaps an actor."""

    def __init__(self, config):
        random.seed(config["seed"])
        np.random.seed(config["seed"])
        self.weights, self.rate = np.ones(4), config["lr"]
        self.generator = np.random.default_rng(config["seed"])
        self.noise = Noise.remote(config["seed"]) if OPTIONS["helper"] else None

    def step(self):
        global STEPS_TAKEN
        STEPS_TAKEN += 1
        noise = self.generator.normal(size=4) + np.random.normal() + random.random()
        noise += ray.get(self.noise.draw.remote(), timeout=100) if self.noise else 0
        self.weights -= self.rate * (self.weights + noise / (10 + STEPS_TAKEN))

    def metrics(self):
        weights = self.weights.tobytes().hex()
        return {"score": -float(self.weights @ self.weights), "rate": self.rate, "weights": weights}


class Member(snapshot.tune.Trainable):
    def setup(self, config, scale):
        self.model = Model(config)
        self.report = self.metrics

    def metrics(self):
        return self.model.metrics()

    def step(self):
        if OPTIONS["failures"] and self.iteration == 3 and not (FOLDER / "failed").exists():
            (FOLDER / "failed").touch()
            os._exit(1)
        self.model.step()
        assert self.iteration + 1 == STEPS_TAKEN, "its methods see another copy of the globals"
        if OPTIONS["refs"]:
            self.model.weights += ray.get(self.config["offset"], timeout=100)
        return self.report()

    def apply_config(self, config):
        self.model.rate = config["lr"]


def member(config):
    def apply_config(model, config):
        model.rate = config["lr"]

    model = snapshot.tune.load_or(lambda: Model(config), apply_config)
    for _ in snapshot.tune.steps(model, OPTIONS["steps"], every=3, metrics=model.metrics):
        model.step()


def record_learner(*, algorithm, result, **_):
    def read(learner):
        optimizer, digest = learner.get_optimizer(), hashlib.sha256()
        for weights, moments in optimizer.state.items():
            for tensor in (weights, *moments.values()):
                digest.update(tensor.detach().numpy().tobytes())
        return optimizer.param_groups[0]["lr"], digest.hexdigest()

    (reply,) = algorithm.learner_group.foreach_learner(read)
    result["rate"], result["weights"] = reply.get()
    result["score"] = result["env_runners"].get("episode_return_mean", 0)


def experiment():
    space = {"lr": tune.grid_search([0.001, 0.1, 0.01]), "seed": 1, "activation": np.tanh}
    if OPTIONS["refs"]:
        space |= {"lr": 0.1, "offset": tune.grid_search([ray.put(n) for n in (0, 5, 1)])}
    bundles = tune.PlacementGroupFactory([{"CPU": 1}] * (1 + OPTIONS["helper"]))
    if KIND == "class":
        return tune.with_resources(tune.with_parameters(Member, scale=1), bundles), space
    if KIND == "function":
        return tune.with_resources(member, bundles), space
    from ray.rllib.algorithms.ppo import PPO, PPOConfig

    config = (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=OPTIONS["runners"], max_requests_in_flight_per_env_runner=8)
        .rl_module(model_config={"fcnet_hiddens": [8]})
        .training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1)
        .callbacks(on_train_result=record_learner)
        .debugging(seed=1, log_sys_usage=False)
    )
    return snapshot.tune.trainable(PPO), config.to_dict() | {"lr": tune.grid_search([1e-4, 1e-2])}


class Watch(tune.Callback):
    def on_trial_result(self, iteration, trials, trial, result, **_):
        assert result["rate"] == result["config"]["lr"], "it trains at another rate than reported"
        if str(result["training_iteration"]) == os.environ.get("KILL_AT"):
            if not OPTIONS["scheduler"]:
                time.sleep(1)  # Tune copies its state to the folder in the background.
            os.killpg(0, signal.SIGKILL)


ray.init(address="local", num_cpus=OPTIONS["cpus"], include_dashboard=False)
trainable, space = experiment()
if tune.Tuner.can_restore(FOLDER):
    tuner = tune.Tuner.restore(str(FOLDER), trainable, param_space=space)
else:
    pbt = {"perturbation_interval": 2, "hyperparam_mutations": {"lr": tune.loguniform(1e-3, 0.1)}}
    scheduler = [
        None,
        tune.schedulers.PopulationBasedTraining("training_iteration", **pbt),
        snapshot.tune.PopulationBasedTraining(seed=5, **pbt),
    ][OPTIONS["scheduler"]]
    tuner = tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(
            metric="score", mode="max", scheduler=scheduler, reuse_actors=bool(OPTIONS["reuse"])
        ),
        run_config=tune.RunConfig(
            name=FOLDER.name,
            storage_path=str(FOLDER.parent),
            stop=None if KIND == "function" else {"training_iteration": OPTIONS["steps"]},
            checkpoint_config=tune.CheckpointConfig(num_to_keep=OPTIONS["keep"] or None),
            failure_config=tune.FailureConfig(max_failures=OPTIONS["failures"]),
            callbacks=[Watch()],
            verbose=0,
        ),
    )
results = sorted(tuner.fit(), key=lambda result: result.metrics["trial_id"])
assert not any(result.error for result in results)
ends = [
    {"lr": result.config["lr"]}
    | {key: result.metrics[key] for key in ("rate", "weights", "training_iteration")}
    for result in results
]
if KIND == "class" and not OPTIONS["helper"]:
    loaded = snapshot.tune.load(results[0].checkpoint)
    assert loaded.report()["weights"] == ends[0]["weights"]
sys.stdout.write(f"\nends {json.dumps(ends)}\n")  # In one piece, since Ray's thread prints too.
