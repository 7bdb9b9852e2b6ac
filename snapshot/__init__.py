"""Save a live population of Ray actors in one call, and resume it bit for bit.

Names load on first use, so importing this package imports neither Ray nor torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from snapshot import adapters as _adapters  # noqa: F401  (it lists the built-in adapters)
from snapshot import compat as _compat  # noqa: F401  (it lets old pickles import what has moved)
from snapshot.errors import (
    BusyError,
    ConflictError,
    CorruptError,
    Problem,
    RestoreError,
    SnapshotAdvice,
    SnapshotError,
    SnapshotWarning,
    UnserializableError,
)

if TYPE_CHECKING:
    from snapshot._native import __version__ as __version__
    from snapshot.actors import actor as actor
    from snapshot.actors import safepoint as safepoint
    from snapshot.adapters.gymnasium.resumable_env import ResumableEnv as ResumableEnv
    from snapshot.api.arrays import arrays as arrays
    from snapshot.api.clone import clone as clone
    from snapshot.api.copy_state import copy_state as copy_state
    from snapshot.api.load import load as load
    from snapshot.api.save import check as check
    from snapshot.api.save import save as save
    from snapshot.api.state_dict import state_dict as state_dict
    from snapshot.codec.serializable import serializable as serializable
    from snapshot.pipeline.info import ActorInfo as ActorInfo
    from snapshot.pipeline.info import SnapshotInfo as SnapshotInfo
    from snapshot.population.policies import PolicyMap as PolicyMap
    from snapshot.population.replay import SharedReplayBuffer as SharedReplayBuffer
    from snapshot.population.sampler import SamplerPool as SamplerPool
    from snapshot.program.exclusions import exclude_state as exclude_state
    from snapshot.store import Store as Store

_MODULES = {
    "ActorInfo": "snapshot.pipeline.info",
    "PolicyMap": "snapshot.population.policies",
    "ResumableEnv": "snapshot.adapters.gymnasium.resumable_env",
    "SamplerPool": "snapshot.population.sampler",
    "SharedReplayBuffer": "snapshot.population.replay",
    "SnapshotInfo": "snapshot.pipeline.info",
    "Store": "snapshot.store",
    "__version__": "snapshot._native",
    "actor": "snapshot.actors",
    "arrays": "snapshot.api.arrays",
    "check": "snapshot.api.save",
    "clone": "snapshot.api.clone",
    "copy_state": "snapshot.api.copy_state",
    "exclude_state": "snapshot.program.exclusions",
    "load": "snapshot.api.load",
    "safepoint": "snapshot.actors",
    "save": "snapshot.api.save",
    "serializable": "snapshot.codec.serializable",
    "state_dict": "snapshot.api.state_dict",
}

__all__ = [
    "BusyError",
    "ConflictError",
    "CorruptError",
    "Problem",
    "RestoreError",
    "SnapshotAdvice",
    "SnapshotError",
    "SnapshotWarning",
    "UnserializableError",
]
# `from snapshot import *` must work without gymnasium.
__all__ += [name for name in _MODULES if not name.startswith("_") and name != "ResumableEnv"]


def __getattr__(name: str) -> Any:
    if name in ("testing", "train", "tune"):
        return importlib.import_module(f"snapshot.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
