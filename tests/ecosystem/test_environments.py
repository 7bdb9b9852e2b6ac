"""PettingZoo and minigrid. Pistonball, which runs on pymunk, is in tests/libraries."""

import gymnasium as gym
import minigrid
from pettingzoo.butterfly import cooperative_pong_v6, knights_archers_zombies_v11
from pettingzoo.classic import connect_four_v3, tictactoe_v3
from pettingzoo.sisl import pursuit_v6

from snapshot.testing import assert_resumes


def test_pettingzoo():
    def make():
        games = (cooperative_pong_v6, knights_archers_zombies_v11, connect_four_v3, tictactoe_v3)
        envs = [game.env(render_mode="rgb_array") for game in (*games, pursuit_v6)]
        for env in envs:
            env.reset(seed=1)
            for number, agent in enumerate(env.possible_agents):
                env.action_space(agent).seed(number)
        return envs

    def step(envs):
        for env in envs:
            for _ in range(25):
                seen, _, terminated, truncated, _ = env.last()
                if terminated or truncated:
                    env.reset()
                    continue
                mask = seen["action_mask"] if isinstance(seen, dict) else None
                env.step(env.action_space(env.agent_selection).sample(mask))
            env.render()

    assert_resumes(make, step, lambda envs: [(env.last(), env.render()) for env in envs])


def test_minigrid():
    def make():
        names = ("MiniGrid-DoorKey-6x6-v0", "MiniGrid-Dynamic-Obstacles-6x6-v0")
        envs = [gym.make(name, max_steps=50) for name in names]
        envs.append(minigrid.wrappers.RGBImgPartialObsWrapper(gym.make("BabyAI-GoToLocal-v0")))
        for env in envs:
            env.reset(seed=1)
            env.action_space.seed(1)
        return envs

    def step(envs):
        for env in envs:
            for _ in range(20):
                if any(env.step(env.action_space.sample())[2:4]):
                    env.reset()

    assert_resumes(make, step, lambda envs: [env.unwrapped.gen_obs() for env in envs])
