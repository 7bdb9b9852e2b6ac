"""MuJoCo's renderer. `MjModel` and `MjData` serialize themselves whole, and need no adapter.

`mj_getState` would be smaller, but not exact: several environments read positions that the last
step left in `MjData`, which `mj_forward` does not reproduce.
"""

from typing import Any

from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

from registry import Registrar
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of
from snapshot.codec.types.instance_state import replace_attributes

registrar = Registrar("snapshot.gymnasium")


def _get_state(renderer: Any) -> Attributes:
    return attributes_of(renderer, "viewer", "_viewers")


def _set_state(renderer: Any, state: Attributes) -> None:
    # Viewers hold OpenGL contexts. The next `render` opens one.
    replace_attributes(renderer, {**state, "viewer": None, "_viewers": {}})


adapt(registrar, MujocoRenderer, _get_state, _set_state)
