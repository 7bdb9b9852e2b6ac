"""What code that also works without Ray has to know of it. Importing this does not import Ray."""

import sys
from typing import Any

import cloudpickle

from registry.type_names import module_of

HANDLE_MODULES = ("ray.actor", "ray._raylet")
"""Where the classes of handles, refs and ids are defined."""


def handle_types() -> tuple[type, ...]:
    """The types that stand for something in the cluster."""
    if (ray := sys.modules.get("ray")) is None:
        return ()
    group = sys.modules["ray.util.placement_group"].PlacementGroup
    return ray.actor.ActorHandle, ray.actor.ActorClass, ray.ObjectRef, group


def cloudpickle_in_use() -> Any:
    """Ray's copy if it is there: the classes that came to an actor must stay the same classes."""
    return sys.modules.get("ray.cloudpickle.cloudpickle", cloudpickle.cloudpickle)


def function_of(obj: Any) -> Any:
    """The function that a `RemoteFunction` was made from. Anything else is returned as it is."""
    return obj._function if module_of(type(obj)) == "ray.remote_function" else obj


def is_object_store_buffer(base: object) -> bool:
    """Whether the base of an array is memory that Ray has handed over."""
    return module_of(type(base)) == "ray._raylet"
