"""Box2D environments. Box2D cannot export a world: its contacts and impulses are out of reach."""

from typing import Any

import numpy as np
from gymnasium.envs.box2d import BipedalWalker, CarRacing, LunarLander, lunar_lander

from registry import Registrar, report_loss
from snapshot.adapters.gymnasium import ezpickle
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require

registrar = Registrar("snapshot.gymnasium")

_RUNNING = "__running__"
_GRAVITY = "__gravity__"
_SIMULATION = (
    *("world", "legs", "drawlist"),
    *("moon", "lander", "particles"),
    *("terrain", "hull", "joints", "lidar", "fd_polygon", "fd_edge"),
    *("road", "car", "fd_tile", "contactListener_keepref"),
)
"""The attributes that hold Box2D's objects: shared ones, the lander's, the walker's, the car's."""
_MID_EPISODE = (
    "Box2D cannot export its world, so a load begins a new episode in place of this one: "
    "use a snapshot.ResumableEnv to be exact, or save between episodes"
)
_REUSED_WORLD = (
    "Box2D cannot export its world, so a load begins a new episode in a new world, which drifts "
    "from a used one even after reset(): use a snapshot.ResumableEnv to be exact"
)


def _lander_is_flying(env: Any) -> bool:
    require(env, "lander")
    if env.lander is None:
        return False
    require(env, "game_over")
    middle = lunar_lander.VIEWPORT_W / lunar_lander.SCALE / 2
    in_view = abs(env.lander.position.x - middle) < middle
    return in_view and env.lander.awake and not env.game_over


def _get_state(env: Any) -> Attributes:
    require(env, "world", "_ezpickle_args", "_ezpickle_kwargs", "_np_random")
    if isinstance(env, LunarLander):  # It alone makes a new world at each reset.
        running, reason = _lander_is_flying(env), _MID_EPISODE
    else:
        running, reason = env.world.bodyCount > 0, _REUSED_WORLD
    if running:
        report_loss(reason)
    # Any other attribute is a setting, or belongs to the episode and is set by `reset`.
    kept = {name: value for name, value in attributes_of(env).items() if name not in _SIMULATION}
    return {**ezpickle.capture(env, kept), _RUNNING: running, _GRAVITY: tuple(env.world.gravity)}


def _set_state(env: Any, state: Attributes) -> None:
    ezpickle.construct(env, state)
    env.world.gravity = vars(env).pop(_GRAVITY, env.world.gravity)  # Format 1 lacks it.
    if vars(env).pop(_RUNNING):
        # Wrappers and trainers will go on calling `step`, so there must be an episode. It draws
        # from a generator of its own, to leave the saved one as it was.
        generator, env._np_random = env._np_random, np.random.default_rng(0)
        env.reset()
        env._np_random = generator


for _cls in (LunarLander, BipedalWalker, CarRacing):
    adapt(registrar, _cls, _get_state, _set_state)
