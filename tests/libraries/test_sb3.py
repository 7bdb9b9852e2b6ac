import gymnasium as gym
import numpy as np
import pytest
import ray
import torch
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import FloatSchedule
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

import snapshot
from snapshot.testing import assert_resumes
from tests.libraries.simulators import Heap, resumable

pytestmark = pytest.mark.filterwarnings("error::snapshot.SnapshotWarning")


def small():
    return {"policy_kwargs": {"net_arch": [8]}, "batch_size": 16, "device": "cpu"}


def off_policy():
    return {**small(), "buffer_size": 80, "learning_starts": 20}


def ppo(env="CartPole-v1", seed=0, **options):
    return PPO("MlpPolicy", env, n_steps=16, n_epochs=2, seed=seed, **small(), **options)


def learn(model):
    model.learn(32, reset_num_timesteps=False)


def weights(model):
    state = model.get_parameters()
    normalizer = model.get_vec_normalize_env()
    return state, model.num_timesteps, normalizer and (normalizer.obs_rms, normalizer.returns)


def flat(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().numpy()


def test_models_resume_with_buffers_normalizers_and_environments(no_cluster):
    def make():
        import ale_py

        gym.register_envs(ale_py)
        noise = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1))
        pong = make_atari_env("ALE/Pong-v5", env_kwargs={"frameskip": 1}, seed=0)
        return {
            "ppo": ppo(
                VecNormalize(make_vec_env("CartPole-v1", 2)),
                learning_rate=lambda left: 1e-3 * (left + 0.1),
                verbose=1,
            ),
            "subprocesses": ppo(
                VecNormalize(make_vec_env("Pendulum-v1", 2, vec_env_cls=SubprocVecEnv)),
                use_sde=True,
            ),
            "walkers": ppo(make_vec_env(lambda: resumable("BipedalWalker-v3"), 2)),
            "heaps": ppo(make_vec_env(lambda: snapshot.ResumableEnv(Heap))),
            "hindsight": SAC(
                "MultiInputPolicy",
                BitFlippingEnv(4, continuous=True),
                replay_buffer_class=HerReplayBuffer,
                train_freq=8,
                **off_policy(),
            ),
            "atari": ppo(VecFrameStack(pong, 2)),
            "dqn": DQN("MlpPolicy", "CartPole-v1", target_update_interval=25, **off_policy()),
            "sac": SAC(
                "MlpPolicy",
                VecNormalize(make_vec_env("Hopper-v5")),
                train_freq=4,
                n_steps=3,
                **off_policy(),
            ),
            "noise": SAC(
                "MlpPolicy", "Pendulum-v1", action_noise=noise, train_freq=8, **off_policy()
            ),
        }

    assert_resumes(
        make,
        lambda models: [learn(model) for model in models.values()],
        lambda models: {name: weights(model) for name, model in models.items()},
        after=2,
    )


@snapshot.actor
class Holder:
    def __init__(self, seed):
        self.model = ppo(VecNormalize(make_vec_env("CartPole-v1", 2)), seed)

    def learn(self):
        learn(self.model)
        return flat(self.model)

    def set_rate(self, rate):
        self.model.lr_schedule = FloatSchedule(rate)


@pytest.mark.large
def test_a_model_in_an_actor_is_saved_and_copied(cluster, tmp_path):
    donor, target = Holder.remote(0), Holder.remote(1)
    start, _ = ray.get([donor.learn.remote(), target.learn.remote()])
    snapshot.save(donor, tmp_path / "s")
    snapshot.copy_state(donor, target)
    loaded = snapshot.load(tmp_path / "s")
    unbroken, *copies = ray.get([actor.learn.remote() for actor in (donor, target, loaded)])
    assert not np.array_equal(unbroken, start)
    np.testing.assert_array_equal(copies, [unbroken] * 2)
    target.set_rate.remote(0.0)
    np.testing.assert_array_equal(ray.get(target.learn.remote()), unbroken)


def test_copy_state_overwrites_a_model_in_place():
    donor, target = ppo(seed=0), ppo(seed=1)
    learn(donor)
    before = flat(donor)
    snapshot.copy_state(donor, target)
    for model in (target, donor):
        np.testing.assert_array_equal(flat(donor), before)
        torch.manual_seed(5)
        np.random.seed(5)
        learn(model)
    np.testing.assert_array_equal(flat(target), flat(donor))


def test_monitors_and_loggers_write_on(tmp_path):
    model = ppo(make_vec_env("CartPole-v1", monitor_dir=str(tmp_path)))
    model.set_logger(configure(str(tmp_path), ["csv", "json", "log", "tensorboard"]))
    model.learn(96)
    episodes = len(load_results(tmp_path))
    rows = (tmp_path / "progress.csv").read_text().splitlines()
    snapshot.save(model, tmp_path / "s")
    loaded = snapshot.load(tmp_path / "s")
    loaded.learn(96, reset_num_timesteps=False)
    assert len(load_results(tmp_path)) > episodes > 0
    after = (tmp_path / "progress.csv").read_text().splitlines()
    assert (after[: len(rows)], len(after)) == (rows, len(rows) + 6)


def test_a_moved_attribute_is_named_with_the_version():
    envs = VecNormalize(make_vec_env("CartPole-v1"))
    del envs.class_attributes
    (problem,) = snapshot.check([envs])
    assert problem.path == "[0]"
    assert "VecNormalize has no class_attributes in stable_baselines3 2." in problem.reason
