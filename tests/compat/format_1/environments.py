"""What the adapters for gymnasium, its simulators and pygame cover."""

import contextlib

import gymnasium as gym
import pygame
from ale_py.env import AtariEnv
from gymnasium.envs.box2d import BipedalWalker, CarRacing, LunarLander
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

import snapshot
from tests.compat.format_1.output import save
from tests.compat.subjects.envs import Count, EzCount


def stepped(envs):
    envs.reset(seed=0)
    envs.step([1, 2])
    return envs


def write():
    env = EzCount("label")
    env.step(3)
    save("ezpickle", env)
    save("sync-vector-env", stepped(gym.vector.SyncVectorEnv([Count, Count])))
    with contextlib.closing(gym.vector.AsyncVectorEnv([Count, Count], context="fork")) as envs:
        save("async-vector-env", stepped(envs))

    lander = LunarLander(gravity=-5.0)
    lander.reset(seed=0)
    lander.np_random = gym.utils.seeding.np_random(1)[0]
    save("box2d", [lander, BipedalWalker(hardcore=True), CarRacing(continuous=False)])

    atari = AtariEnv("pong", obs_type="ram", frameskip=1)
    atari.reset(seed=0)
    for _ in range(100):
        atari.step(2)
    twin = snapshot.clone(atari)
    save("atari", {"env": atari, "next memory": [twin.step(3)[0] for _ in range(10)][-1]})

    # With no model, because only the version of MuJoCo that wrote one can read it.
    save("mujoco-renderer", MujocoRenderer(None, None, width=32, height=24, camera_id=0))

    surface = pygame.Surface((2, 1), pygame.SRCALPHA)
    surface.set_at((1, 0), (1, 2, 3, 4))
    save("pygame", [surface, pygame.time.Clock()])
