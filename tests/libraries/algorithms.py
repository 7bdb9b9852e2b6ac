"""Tiny RLlib algorithms, and what to compare of them."""

import gymnasium as gym
import numpy as np
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv


class Pair(MultiAgentEnv):
    """Agents that each play a game of their own, for twelve steps."""

    def __init__(self, config):
        super().__init__()
        self.agents = self.possible_agents = list(config.get("agents", [0, 1]))
        self.games = {agent: gym.make(config["game"]).unwrapped for agent in self.agents}
        self.observation_spaces = {a: game.observation_space for a, game in self.games.items()}
        self.action_spaces = {agent: game.action_space for agent, game in self.games.items()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        seeds = self.np_random.integers(1 << 30, size=len(self.games)).tolist()
        games = zip(self.games.items(), seeds, strict=True)
        return {agent: game.reset(seed=seed)[0] for (agent, game), seed in games}, {}

    def step(self, actions):
        self.age += 1
        results = {agent: game.step(actions[agent]) for agent, game in self.games.items()}
        seen, rewards = ({agent: row[i] for agent, row in results.items()} for i in (0, 1))
        return seen, rewards, {"__all__": False}, {"__all__": self.age == 12}, {}


def _tiny(config, game, runners, seed):
    return (
        config.environment(game)
        # With one request in flight, RLlib drops an update whenever the last is still under way.
        .env_runners(num_env_runners=runners, max_requests_in_flight_per_env_runner=8)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[8], head_fcnet_hiddens=[8]))
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
        .debugging(seed=seed, log_sys_usage=False)
    )


def ppo(runners=0, seed=0):
    return _tiny(PPOConfig(), "CartPole-v1", runners, seed).training(
        train_batch_size_per_learner=40, minibatch_size=20, num_epochs=2, lr=0.01
    )


def asynchronous(config, runners=0, learners=0, seed=0):
    """For an APPOConfig or an IMPALAConfig."""
    config = _tiny(config, "CartPole-v1", runners, seed).env_runners(rollout_fragment_length=20)
    config.learners(num_learners=learners)
    return config.training(train_batch_size_per_learner=20, broadcast_interval=2)


def _off_policy(config):
    return config.env_runners(rollout_fragment_length=5).training(
        train_batch_size_per_learner=8,
        num_steps_sampled_before_learning_starts=20,
        replay_buffer_config={"capacity": 70},
    )


def dqn(runners=0, seed=0):
    return _off_policy(_tiny(DQNConfig(), "CartPole-v1", runners, seed)).training(
        target_network_update_freq=35, epsilon=[[0, 1.0], [120, 0.1]], n_step=2
    )


def sac(runners=0, seed=0):
    return _off_policy(_tiny(SACConfig(), "Pendulum-v1", runners, seed))


def scheduled(config):
    return config.training(
        lr=[[0, 0.01], [400, 0.001]], entropy_coeff=[[0, 0.1], [400, 0.0]]
    ).env_runners(
        num_envs_per_env_runner=2,
        env_to_module_connector=lambda env, spaces, device: MeanStdFilter(),
    )


def multi_agent(config, agents=(0, 1, 2)):
    policies = {agent: f"policy_{agent}" for agent in agents}
    if not isinstance(config, PPOConfig):
        buffer = {"type": "MultiAgentPrioritizedEpisodeReplayBuffer", "alpha": 0.6, "beta": 0.4}
        config.training(replay_buffer_config={**buffer, "capacity": 1000})
    return config.environment(Pair, env_config={"game": config.env, "agents": agents}).multi_agent(
        policies=set(policies.values()), policy_mapping_fn=lambda agent, *_, **__: policies[agent]
    )


def learnt(algorithm):
    """Every weight and moment of the learner, the runners' weights, and the counters."""
    state = algorithm.learner_group.get_state()["learner"]
    runners = algorithm.env_runner_group.foreach_env_runner(lambda one: one.module.get_state())
    steps = algorithm.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"), default=0)
    return state["rl_module"], state["optimizer"], runners, algorithm.iteration, steps


def flat(algorithm):
    modules = algorithm.learner_group.get_state()["learner"]["rl_module"]
    return np.concatenate([np.ravel(w) for module in modules.values() for w in module.values()])
