"""Multi-agent training, where RLlib loops over sets of names.

The order of a set of strings follows their hashes, which differ in each process unless
PYTHONHASHSEED is set. It decides which module or agent gets which random number.
"""

import os
import warnings
from typing import Any

from ray.rllib.env.vector.sync_vector_multi_agent_env import SyncVectorMultiAgentEnv
from ray.rllib.utils.replay_buffers.multi_agent_episode_buffer import MultiAgentEpisodeReplayBuffer

from registry import Registrar, report_loss
from snapshot.adapters.gymnasium.vector import get_sync_state
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.codec.types.instance_state import replace_attributes
from snapshot.errors import SnapshotWarning

registrar = Registrar("snapshot.rllib")

_HASH_SEED = "__hash_seed__"
_ORDER = "__module_order__"


def _hash_seed() -> str | None:
    seed = os.environ.get("PYTHONHASHSEED", "")
    return seed if seed.isdigit() else None


def _get_envs(envs: Any) -> Attributes:
    require(envs, "single_action_spaces")
    agents = list(envs.single_action_spaces)
    order_varies = len(agents) > 1 and not all(isinstance(agent, int) for agent in agents)
    if order_varies and _hash_seed() is None:
        report_loss(
            "RLlib orders agents by the hashes of their names, so they draw other actions in "
            "another process: set PYTHONHASHSEED for the whole cluster, or number the agents"
        )
    return {**get_sync_state(envs), _HASH_SEED: _hash_seed() if order_varies else None}


def _set_envs(envs: Any, state: Attributes) -> None:
    replace_attributes(envs, state)
    seed = vars(envs).pop(_HASH_SEED)
    if seed not in (None, _hash_seed()):
        warnings.warn(
            f"RLlib orders agents by the hashes of their names: set PYTHONHASHSEED={seed}, as at "
            "the save, or they will draw other actions",
            SnapshotWarning,
            stacklevel=2,
        )


class _InSavedOrder:
    """Stands in for `_sample_independent`, and has it visit modules as the saved buffer did."""

    def __init__(self, buffer: Any, order: list[Any]) -> None:
        self._buffer, self._order = buffer, order

    def order(self) -> list[Any]:
        modules = self._buffer._module_to_indices
        return [module for module in dict.fromkeys([*self._order, *modules]) if module in modules]

    def __call__(self, *args: Any, modules_to_sample: Any = None, **options: Any) -> Any:
        sample = type(self._buffer)._sample_independent
        modules = modules_to_sample or self.order()
        return sample(self._buffer, *args, modules_to_sample=modules, **options)


def _get_buffer(buffer: Any) -> Attributes:
    require(buffer, "_module_to_indices", "_sample_independent")
    state = attributes_of(buffer)
    pinned = state.pop("_sample_independent", None)
    return {**state, _ORDER: pinned.order() if pinned else _natural_order(buffer)}


def _set_buffer(buffer: Any, state: Attributes) -> None:
    replace_attributes(buffer, state)
    order = vars(buffer).pop(_ORDER)
    if order != _natural_order(buffer):
        buffer._sample_independent = _InSavedOrder(buffer, order)


def _natural_order(buffer: Any) -> list[Any]:
    # Built as RLlib builds it: from a dict itself, a set can come out in another order.
    return list(set(buffer._module_to_indices.keys()))


adapt(registrar, SyncVectorMultiAgentEnv, _get_envs, _set_envs)
adapt(registrar, MultiAgentEpisodeReplayBuffer, _get_buffer, _set_buffer)
