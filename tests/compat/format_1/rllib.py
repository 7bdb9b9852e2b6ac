"""An RLlib algorithm with a remote runner, and the members that only other algorithms have."""

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.vector.sync_vector_multi_agent_env import SyncVectorMultiAgentEnv
from ray.rllib.utils.lambda_defaultdict import LambdaDefaultDict
from ray.rllib.utils.replay_buffers.multi_agent_episode_buffer import MultiAgentEpisodeReplayBuffer
from ray.util.metrics import Counter

from tests.compat.format_1.output import save
from tests.compat.subjects.agents import Counts
from tests.compat.subjects.envs import Count


def members():
    defaults, envs = LambdaDefaultDict(str), SyncVectorMultiAgentEnv([Counts], 1)
    defaults[1] = "set"
    envs.envs[0].games[1].step(3)
    return {
        "metric": Counter("compat_steps", tag_keys=("run",)).set_default_tags({"run": "first"}),
        "defaults": defaults,
        "envs": envs,
        "buffer": MultiAgentEpisodeReplayBuffer(capacity=70),
    }


def write():
    save("rllib-members", members())
    algorithm = (
        PPOConfig()
        .environment(Count)
        .env_runners(num_env_runners=1, num_cpus_per_env_runner=0)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[2]))
        .training(train_batch_size_per_learner=8, minibatch_size=8, num_epochs=1)
        .debugging(seed=0, log_sys_usage=False)
        .build_algo()
    )
    algorithm.train()
    algorithm.env_runner_group.foreach_env_runner(
        lambda runner: setattr(runner, "label", "remote"), local_env_runner=False
    )
    weights = {name: value.tolist() for name, value in algorithm.get_module().get_state().items()}
    save("bytecode-rllib-algorithm", {"algorithm": algorithm, "weights": weights})
    algorithm.stop()
