"""Environments whose whole state is a count."""

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle


class Count(gym.Env):
    def __init__(self, config=None):
        self.observation_space = gym.spaces.Box(0, 100, (1,))
        self.action_space = gym.spaces.Discrete(4)
        self.count = 0

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += int(action)
        return np.full(1, self.count, np.float32), 1.0, self.count >= 20, False, {}


class EzCount(Count, EzPickle):
    def __init__(self, label):
        Count.__init__(self)
        EzPickle.__init__(self, label)
        self.label = label
