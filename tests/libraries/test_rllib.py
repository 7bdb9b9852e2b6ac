import os
import socket
import time

import gymnasium as gym
import numpy as np
import pytest
import ray
import torch
from ray.rllib.algorithms.ppo import PPO, PPOConfig, PPOTorchPolicy
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.tune import register_env

import snapshot
from registry import Registrar
from snapshot import RestoreError, SnapshotError, SnapshotWarning, UnserializableError
from snapshot.testing import assert_resumes
from tests.libraries.algorithms import dqn, flat, learnt, multi_agent, ppo, sac, scheduled
from tests.libraries.saved import catalog_of
from tests.libraries.simulators import resumable
from tests.processes import run_script

pytestmark = pytest.mark.filterwarnings("error::snapshot.SnapshotWarning")
registrar = Registrar("tests.rllib")


def assert_all_resume(make):
    built = {}

    def build():
        built.update(make())
        return built

    try:
        assert_resumes(
            build,
            lambda algorithms: [algorithm.train() for algorithm in algorithms.values()],
            lambda algorithms: {name: learnt(one) for name, one in algorithms.items()},
            before=2,
        )
    finally:
        for algorithm in built.values():
            algorithm.stop()


def build_all(**configs):
    return {name: config.build_algo() for name, config in configs.items()}


def living_runners():
    actors = ray._private.state.actors().values()
    return {
        actor["ActorID"]
        for actor in actors
        if "EnvRunner" in actor["ActorClassName"] and actor["State"] != "DEAD"
    }


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.1)


@registrar.recipe
def module_class(gain):
    class Scaled(DefaultPPOTorchRLModule):
        def compute_values(self, batch, embeddings=None):
            return gain * super().compute_values(batch, embeddings)

    return Scaled


@registrar.recipe
def trainer_class(label):
    return type(label, (PPO,), {})


def test_local_algorithms_resume(cluster):
    register_env("lander", lambda config: resumable("LunarLander-v3"))

    def make():
        spec = RLModuleSpec(module_class(2.0), model_config={"fcnet_hiddens": [8]})
        algorithms = build_all(
            ppo=scheduled(ppo()).evaluation(evaluation_interval=2, evaluation_duration=1),
            dqn=dqn(),
            sac=sac(),
            multi_ppo=multi_agent(ppo()),
            multi_dqn=multi_agent(dqn()),
            multi_sac=multi_agent(sac()),
            subprocesses=ppo().env_runners(gym_env_vectorize_mode="async"),
            lander=ppo().environment("lander"),
            recurrent=ppo().rl_module(
                model_config={"use_lstm": True, "lstm_cell_size": 4, "max_seq_len": 5}
            ),
        )
        algorithms["made at run time"] = trainer_class("Made")(ppo().rl_module(rl_module_spec=spec))
        return algorithms

    assert_all_resume(make)


@pytest.mark.large
def test_remote_runners_resume(cluster):
    # Registered here only, so the new cluster has to get it from the snapshot.
    register_env("short", lambda config: gym.make("CartPole-v1", max_episode_steps=15))
    register_env("walker", lambda config: resumable("BipedalWalker-v3", max_episode_steps=35))
    shared = {"num_cpus_per_env_runner": 0.5}
    assert_all_resume(
        lambda: build_all(
            ppo=scheduled(ppo(runners=2)).environment("short").env_runners(**shared),
            multi_dqn=multi_agent(dqn(runners=1)).env_runners(**shared),
            sac=sac(runners=1).environment("walker").env_runners(**shared).learners(num_learners=1),
        )
    )


@pytest.mark.large
def test_named_agents_resume_under_one_hash_seed(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    script = """
        import ray, snapshot
        from tests.libraries.algorithms import learnt, multi_agent, ppo

        ray.init(address="local", include_dashboard=False, object_store_memory=80 << 20)
        config = multi_agent(ppo(), agents=("north", "east", "south", "west"))
        snapshot.testing.assert_resumes(config.build_algo, lambda one: one.train(), learnt)
        print("resumed")
    """
    assert run_script(tmp_path, script).endswith("resumed\n")


def test_named_agents_warn_without_one_hash_seed(cluster, monkeypatch, tmp_path):
    algorithm = multi_agent(ppo(), agents=("left", "right")).build_algo()
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    with pytest.warns(SnapshotWarning, match="_local_env_runner.env .*PYTHONHASHSEED"):
        snapshot.save(algorithm, tmp_path / "s")
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    snapshot.save(algorithm, tmp_path / "s")
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    with pytest.warns(SnapshotWarning, match="set PYTHONHASHSEED=1"):
        snapshot.load(tmp_path / "s")


@registrar.recipe
def policy_class(name):
    return type(name, (PPOTorchPolicy,), {})


@registrar.recipe(
    get_state=lambda trainer: trainer.get_policy().get_state(),
    set_state=lambda trainer, state: trainer.get_policy().set_state(state),
)
def older_trainer(policy):
    class Trainer(PPO):
        @classmethod
        def get_default_policy_class(cls, config):
            return policy

    return Trainer(older_config())


def older_config():
    return (
        PPOConfig()
        .api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
        .environment("CartPole-v1")
        .env_runners(num_env_runners=0)
        .training(
            train_batch_size=40, minibatch_size=20, num_epochs=1, model={"fcnet_hiddens": [8]}
        )
    )


def test_the_older_stack_needs_a_recipe_and_works_through_one(cluster, tmp_path):
    (problem,) = snapshot.check(older_config().build_algo())
    assert "older API stack: build it in a recipe" in problem.reason

    policy = policy_class("Made")
    trainer = older_trainer(policy)
    trainer.train()
    snapshot.save((policy, trainer), tmp_path / "s")
    new_policy, loaded = snapshot.load(tmp_path / "s")
    assert type(loaded.get_policy()) is new_policy
    np.testing.assert_equal(loaded.get_weights(), trainer.get_weights())
    loaded.train()


@snapshot.actor(num_cpus=0)
class Holder:
    def __init__(self, seed):
        self.algorithm = ppo(runners=1, seed=seed).build_algo()

    def train(self, iterations=1):
        for _ in range(iterations):
            self.algorithm.train()
        return learnt(self.algorithm)

    def processes(self):
        runners = self.algorithm.env_runner_group.foreach_env_runner(lambda _: os.getpid())
        return os.getpid(), id(self.algorithm), runners

    def set_rate(self, rate):
        learner = self.algorithm.learner_group._learner
        for optimizer, schedule in learner._optimizer_lr_schedules.items():
            schedule._curr_value = optimizer.param_groups[0]["lr"] = rate


@pytest.mark.large
def test_an_actor_with_runners_is_saved_and_copied_in_place(cluster, tmp_path):
    donor, target = Holder.remote(1), Holder.remote(2)
    # The target is further on, which makes RLlib's own `set_state` keep its old weights.
    start, _ = ray.get([donor.train.remote(1), target.train.remote(3)])
    processes = ray.get(target.processes.remote())
    snapshot.save(donor, tmp_path / "s")
    snapshot.copy_state(donor, target)
    assert ray.get(target.processes.remote()) == processes

    copied = ray.get(target.train.remote(2))
    np.testing.assert_equal(ray.get(donor.train.remote(0)), start)
    np.testing.assert_equal(ray.get(donor.train.remote(2)), copied)
    np.testing.assert_equal(ray.get(snapshot.load(tmp_path / "s").train.remote(2)), copied)

    target.set_rate.remote(0.0)
    np.testing.assert_equal(ray.get(target.train.remote())[0], copied[0])


@pytest.mark.parametrize("make", [ppo, dqn, sac])
def test_a_trainer_is_cloned_and_copied_in_place(cluster, make):
    donor, target = make(seed=1).build_algo(), make(seed=2).build_algo()
    for algorithm in (donor, donor, target):
        algorithm.train()
    start = flat(donor)
    snapshot.copy_state(donor, target)
    results = []
    for algorithm in (target, snapshot.clone(donor), donor):
        np.testing.assert_array_equal(flat(donor), start)
        # Local trainers share this process's generators.
        torch.manual_seed(0)
        np.random.seed(0)
        algorithm.train()
        results.append(learnt(algorithm))
    assert not np.array_equal(flat(donor), start)
    np.testing.assert_equal(results[:2], [results[2]] * 2)


class Fragile:
    def after_restore(self):
        raise OSError("no luck")


@registrar.recipe
def built_by_recipe():
    return ppo(runners=1).env_runners(num_cpus_per_env_runner=0.5).build_algo()


@pytest.mark.large
def test_trouble_with_remote_runners_is_named_and_leaves_none_behind(cluster, tmp_path):
    others = living_runners()
    algorithm = built_by_recipe()
    algorithm.train()
    group, ours = algorithm.env_runner_group, living_runners() - others

    # The runners that the recipe starts are the ones that take the state.
    copy = snapshot.clone(algorithm)
    assert len(living_runners() - others - ours) == 1
    np.testing.assert_equal(learnt(copy), learnt(algorithm))
    copy.stop()

    snapshot.save([group, snapshot.serializable(Fragile)()], tmp_path / "s")
    with pytest.raises(RestoreError, match="no luck") as failure:
        snapshot.load(tmp_path / "s")
    wait_until(lambda: living_runners() - others == ours)
    del failure  # Held until now: its traceback keeps the handles alive.

    group._remote_args["num_cpus"] = 1000
    with pytest.raises(RestoreError, match=r"CPU +1000 needed, .* RLlib env runners"):
        snapshot.clone(group)

    def remotely(function):
        group.foreach_env_runner(function, local_env_runner=False)

    remotely(lambda runner: setattr(runner, "link", socket.socket()))
    with pytest.raises(UnserializableError, match=r"env_runner_group.remote_env_runners\[1\].link"):
        snapshot.save(algorithm, tmp_path / "s")

    group.foreach_env_runner_async(lambda runner: time.sleep(600))
    with pytest.raises(SnapshotError, match=r"env runner 1 was still running .* after 1"):
        snapshot.save(algorithm, tmp_path / "s", timeout=1)
    group._worker_manager.clear()


def test_versions_are_checked_and_recorded(cluster, monkeypatch, tmp_path):
    algorithm = ppo().build_algo()
    snapshot.save(algorithm, tmp_path / "s")
    libraries = catalog_of(tmp_path / "s").nodes[0].header["libraries"]
    assert (libraries["ray"], libraries["torch"]) == (ray.__version__, torch.__version__)

    group = algorithm.env_runner_group
    group._manager = vars(group).pop("_worker_manager")
    (problem,) = snapshot.check(algorithm)
    assert problem.path == "env_runner_group"
    assert f"EnvRunnerGroup has no _worker_manager in ray {ray.__version__}" in problem.reason

    monkeypatch.setattr(ray, "__version__", "9.0.0")
    with pytest.warns(SnapshotWarning, match="loaded under 9.0.0"):
        snapshot.load(tmp_path / "s")
