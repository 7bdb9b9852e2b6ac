"""gymnasium's BipedalWalker on this example's terrains. Needs gymnasium, Box2D and pygame."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from gymnasium.envs.box2d import bipedal_walker as stock

import snapshot
from examples.poet.policy import Policy
from examples.poet.terrain import Environment, Episode, Floats

OBSERVATIONS = 24
ACTIONS = 4
EPISODE_STEPS = 1600

_LEG = 2 * stock.LEG_H
COURSE = stock.TERRAIN_LENGTH * stock.TERRAIN_STEP / _LEG


def start(episode: Episode) -> tuple[snapshot.ResumableEnv, Floats]:
    """An environment at the start of that episode, and its first observation."""
    # Box2D cannot export a world, and a reused one drifts from a fresh one on the same seed. A
    # ResumableEnv makes a world for each episode, and can be saved at any step of it.
    environment, trial = episode
    world = snapshot.ResumableEnv(partial(_World, environment))
    return world, world.reset(seed=environment.seed + trial)[0]


def run(policy: Policy, episodes: Sequence[Episode], steps: int) -> Floats:
    """The score of each of the policy's networks in the episode at the same position."""
    started = [start(episode) for episode in episodes]
    worlds = dict(enumerate(world for world, _ in started))
    observations = np.stack([observation for _, observation in started], axis=1)
    scores = np.zeros(len(worlds))
    for _ in range(steps):
        actions = policy.act(observations)
        for column, world in list(worlds.items()):
            observations[:, column], reward, ended, _, _ = world.step(actions[:, column])
            scores[column] += reward
            if ended:
                worlds.pop(column).close()
        if not worlds:
            break
    for world in worlds.values():
        world.close()
    return scores


class _World(stock.BipedalWalker):
    def __init__(self, environment: Environment) -> None:
        super().__init__()
        self._environment = environment

    def _generate_terrain(self, hardcore: bool) -> None:
        x, y = self._environment.outline(COURSE)
        corners = zip((x * _LEG).tolist(), (y * _LEG + stock.TERRAIN_HEIGHT).tolist(), strict=True)
        self.terrain = []
        for edge in pairwise(corners):
            self.fd_edge.shape.vertices = list(edge)
            self.terrain.append(self.world.CreateStaticBody(fixtures=self.fd_edge))

    def _generate_clouds(self) -> None:
        """Nothing is rendered."""
