"""Writes the fixtures of format 2's simulators and outside stores.

Run `python -m tests.compat.format_2_simulators FOLDER`. They name this module's class: keep it.
"""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

import snapshot


class Drift(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        self.place = np.array([seed + options["start"]], np.float64)
        return self.place, {}

    def step(self, action):
        self.place = self.place + action + np.random.randint(1, 3)
        return self.place, 0.5, False, False, {}


def resumable_env():
    np.random.seed(0)
    env = snapshot.ResumableEnv(Drift)
    env.reset(seed=2, options={"start": 10})
    env.step(3)
    env.place = env.place * 2
    env.step(4)
    return env


def array_conversion():
    from gymnasium.wrappers.array_conversion import ArrayConversion
    from gymnasium.wrappers.vector import array_conversion as vector

    envs = gym.vector.SyncVectorEnv([Drift])
    return ArrayConversion(Drift(), np, np), vector.ArrayConversion(envs, np, np)


def her_buffer():
    from stable_baselines3 import HerReplayBuffer
    from stable_baselines3.common.envs import BitFlippingEnv

    env = BitFlippingEnv(2)
    return HerReplayBuffer(4, env.observation_space, env.action_space, env, device="cpu")


def write_font(path):
    """One of a single blank glyph, so that the fixture holds nobody's typeface."""
    from fontTools.fontBuilder import FontBuilder
    from fontTools.pens.ttGlyphPen import TTGlyphPen

    font = FontBuilder(1024)
    font.setupGlyphOrder([".notdef"])
    font.setupCharacterMap({})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph()})
    font.setupHorizontalMetrics({".notdef": (512, 0)})
    font.setupHorizontalHeader(ascent=1024, descent=0)
    font.setupNameTable({"familyName": "Blank", "styleName": "Regular"})
    font.save(path)
    return path


def pygame_drawing():
    import pygame.freetype

    pygame.font.init()
    pygame.freetype.init()
    surface = pygame.Surface((2, 1))
    surface.fill((1, 2, 3))
    surface.set_alpha(90)
    path = write_font(f"{tempfile.mkdtemp()}/blank.ttf")
    return surface, pygame.font.Font(path, 32), pygame.freetype.Font(path, 14)


def mapped_tensor():
    import torch
    from tensordict import MemoryMappedTensor

    return MemoryMappedTensor.from_tensor(torch.arange(3))


def torchrl_buffer():
    import torch
    from torchrl.data import ListStorage, ReplayBuffer

    generator = torch.Generator().manual_seed(1)
    buffer = ReplayBuffer(storage=ListStorage(3), generator=generator)
    buffer.extend([4, 5, 6])
    return buffer, generator


def wandb_run():
    import wandb

    run = wandb.init(mode="disabled", id="first", config={"rate": 0.5})
    return run, snapshot.clone(run), run.config


if __name__ == "__main__":
    from tests.compat import format_2_simulators as module  # Not under the main script's name.

    for name in (
        *("resumable_env", "array_conversion", "pygame_drawing"),
        *("her_buffer", "mapped_tensor", "torchrl_buffer", "wandb_run"),
    ):
        path = Path(sys.argv[1], f"{name.replace('_', '-')}.snapshot")
        snapshot.save(getattr(module, name)(), path, compress=False)
