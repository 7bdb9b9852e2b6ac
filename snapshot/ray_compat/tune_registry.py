"""The registry behind `register_env` and RLlib's other `register_...` calls, as pickles."""

import sys
from typing import Any

from snapshot.ray_compat import if_imported

_MODULE = "ray.tune.registry"
_CATEGORIES = (
    "env_creator",
    "rllib_action_dist",
    "rllib_input",
    "rllib_model",
    "rllib_preprocessor",
)
"""Not trainables and connectors, of which RLlib registers its own by the dozen."""
_ADDRESSES = (
    b"_actor_handle_deserializer",
    b"_deserialization_helper",
    b"_ref_deserializer",
)


def own_entries() -> list[tuple[str, str, bytes | None]]:
    """The category, the name and the pickle of each entry that this process has registered.

    A forked child gets no pickles: a request over its parent's connection hangs them both.
    """
    if _MODULE not in sys.modules:
        return []
    module = _module()
    registry = module._global_registry
    entries = dict(registry._to_flush)
    if if_imported.is_forked_from_ray():
        keys = sorted(key for key in {*entries, *registry._registered} if key[0] in _CATEGORIES)
        return [(category, name, entries.get((category, name))) for category, name in keys]
    for key in registry._registered - entries.keys():
        if key[0] in _CATEGORIES and module._internal_kv_initialized():
            entries[key] = module._internal_kv_get(module._make_key(registry.prefix, *key))
    return sorted((*key, data) for key, data in entries.items() if data and key[0] in _CATEGORIES)


def holds_address(data: bytes) -> bool:
    """Whether a pickle has a handle or a ref, which means nothing in another cluster."""
    return any(name in data for name in _ADDRESSES)


def adopt(category: str, name: str) -> bool:
    """Says whether there is such an entry. If so, it now counts as this process's own."""
    registry = _module()._global_registry
    if if_imported.is_forked_from_ray():
        if (category, name) not in {*registry._registered, *registry._to_flush}:
            raise RuntimeError("a forked child cannot reach Ray's registry")
        return True
    if found := registry.contains(category, name):
        registry._registered.add((category, name))
    return found


def add(category: str, name: str, data: bytes) -> None:
    """Before `ray.init`, the entry waits for it."""
    module = _module()
    module._global_registry._to_flush[category, name] = data
    if module._internal_kv_initialized():
        module._global_registry.flush_values()


def _module() -> Any:
    from snapshot.ray_compat import probe  # Late, since it imports Ray.

    return probe.module(_MODULE)
