"""Environments whose simulators cannot be captured."""

import random
from functools import partial

import gymnasium as gym
import numpy as np
import pymunk

import snapshot


class Heap(gym.Env):
    """A box that is pushed through a heap of others, in pymunk."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (12,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.space, self.age = pymunk.Space(), 0
        self.space.gravity = 0, (options or {}).get("gravity", -10)
        self.space.add(pymunk.Segment(self.space.static_body, (-50, 0), (50, 0), 0.1))
        self.boxes = [pymunk.Body(1, 1) for _ in range(6)]
        for height, box in enumerate(self.boxes):
            box.position = self.np_random.uniform(-0.3, 0.3), height + 0.6
            shape = pymunk.Poly.create_box(box, (1, 1))
            shape.friction = 0.5
            self.space.add(box, shape)
        return self.observe(), {}

    def step(self, action):
        action *= 3  # In place, as some environments do.
        self.boxes[0].apply_impulse_at_local_point(tuple(map(float, action)))
        self.space.step(0.02)
        self.age += 1
        return self.observe(), self.boxes[0].position.x, False, self.age == 70, {}

    def observe(self):
        return np.array([tuple(box.position) for box in self.boxes]).ravel()


class Windy(Heap):
    """Draws from the global generators."""

    def step(self, action):
        return super().step(action + random.random() + np.random.normal())


def resumable(name, **options):
    return snapshot.ResumableEnv(partial(gym.make, name, **options))
