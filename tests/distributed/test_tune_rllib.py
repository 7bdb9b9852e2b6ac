"""Each mutated setting of an RLlib algorithm takes effect, or is refused."""

import numpy as np
import pytest
from ray.rllib.algorithms.dqn import DQN
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.algorithms.sac import SAC
from ray.train._internal.storage import StorageContext

import snapshot

pytestmark = pytest.mark.usefixtures("cluster")


def seed_the_buffer(*, algorithm, **_):
    algorithm.local_replay_buffer.rng = np.random.default_rng(0)


COMMON = {"num_env_runners": 0, "seed": 1, "log_sys_usage": False, "min_time_s_per_iteration": 0}
COMMON |= {"env": "CartPole-v1", "_model_config": {"fcnet_hiddens": [8]}}
OFF_POLICY = {"num_steps_sampled_before_learning_starts": 0, "train_batch_size_per_learner": 8}
OFF_POLICY |= {"min_sample_timesteps_per_iteration": 12, "rollout_fragment_length": 4}
OFF_POLICY |= {"callbacks_on_algorithm_init": seed_the_buffer}
BASES = {
    PPO: COMMON | {"train_batch_size_per_learner": 64, "minibatch_size": 32, "num_epochs": 2},
    DQN: COMMON | OFF_POLICY,
    SAC: COMMON | OFF_POLICY | {"env": "Pendulum-v1"},
}
MUTATIONS = [
    (PPO, {"lr": 0.01, "gamma": 0.9, "lambda_": 0.5, "entropy_coeff": 0.1, "kl_coeff": 2.0}),
    (PPO, {"lr": [[0, 0.01], [100, 0.001]], "clip_param": 0.01, "vf_loss_coeff": 0.3}),
    (PPO, {"train_batch_size_per_learner": 48, "minibatch_size": 16, "num_epochs": 3}),
    (PPO, {"grad_clip": 0.01, "vf_clip_param": 1.0, "kl_target": 1e-9}),
    (DQN, {"lr": 0.01, "gamma": 0.9, "tau": 0.5, "target_network_update_freq": 4, "n_step": 2}),
    (SAC, {"actor_lr": 0.01, "critic_lr": 0.02, "alpha_lr": 0.03, "tau": 0.5, "gamma": 0.9}),
]


@pytest.fixture(autouse=True)
def own_results_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))


def trained(algorithm):
    algorithm.train()
    algorithm.train()
    module = algorithm.learner_group._learner.module["default_policy"]
    return [each.detach().numpy().tobytes() for each in module.parameters()]


@pytest.mark.parametrize(("algorithm", "changes"), MUTATIONS)
def test_it_trains_as_if_it_had_been_built_so(algorithm, changes, tmp_path):
    cls, base = snapshot.tune.trainable(algorithm), BASES[algorithm]
    expected = trained(cls(base | changes))
    donor = cls(dict(base))
    checkpoint = donor.save(str(tmp_path / "checkpoint"))
    assert trained(donor) != expected
    assert donor.reset(base | changes)
    donor.restore(checkpoint)
    assert trained(donor) == expected
    assert donor.reset(base | changes)
    assert trained(donor) == expected


def test_mutations_reach_a_remote_learner_and_env_runner(tmp_path):
    base = BASES[PPO] | {"num_learners": 1, "num_env_runners": 1}
    algorithm = snapshot.tune.trainable(PPO)(dict(base))
    try:
        algorithm.train()
        checkpoint = algorithm.save(str(tmp_path / "checkpoint"))
        assert algorithm.reset(base | {"lr": 0.01, "train_batch_size_per_learner": 40})
        algorithm.restore(checkpoint)
        result = algorithm.train()
    finally:
        algorithm.stop()
    learner = result["learners"]["default_policy"]
    assert learner["default_optimizer_learning_rate"] == pytest.approx(0.01)
    assert result["env_runners"]["num_env_steps_sampled_lifetime"] == 64 + 40


def test_other_settings_are_refused_unless_a_subclass_applies_them(tmp_path):
    class Own(PPO):
        def apply_config(self, config):
            self.applied = config["use_kl_loss"], self.config.use_kl_loss

    changed = BASES[PPO] | {"use_kl_loss": False}
    checkpoint = snapshot.tune.trainable("PPO")(dict(BASES[PPO])).save(str(tmp_path / "a"))
    with pytest.raises(snapshot.RestoreError, match=r"use_kl_loss +was True +is now False"):
        snapshot.tune.trainable(PPO)(dict(changed)).restore(checkpoint)
    own = snapshot.tune.trainable(Own)(dict(changed))
    own.restore(checkpoint)
    assert own.applied == (False, False)


def test_copy_state_in_a_trial_applies_a_mutation_or_names_it(monkeypatch, tmp_path):
    monkeypatch.setenv("TUNE_ORIG_WORKING_DIR", ".")
    monkeypatch.setenv("RAY_CHDIR_TO_TRIAL_DIR", "0")
    storage = StorageContext(tmp_path, "experiment", trial_dir_name="trial")
    trial = PPO(BASES[PPO] | {"lr": 0.01, "use_kl_loss": False}, storage=storage)
    with pytest.warns(snapshot.SnapshotWarning, match="use_kl_loss +was True +is now False"):
        snapshot.copy_state(PPO(dict(BASES[PPO])), trial)
    rate = trial.train()["learners"]["default_policy"]["default_optimizer_learning_rate"]
    assert rate == pytest.approx(0.01) == trial.config.lr
    with pytest.warns(snapshot.SnapshotWarning, match=r"lr +was 5e-05 +is now 0.01"):
        snapshot.copy_state(PPO(dict(BASES[PPO])), PPO(BASES[PPO] | {"lr": 0.01}))
