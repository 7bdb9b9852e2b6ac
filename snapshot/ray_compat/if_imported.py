"""What code that also works without Ray has to know of it. Importing this does not import Ray."""

import os
import sys
from typing import Any

import cloudpickle

from registry.type_names import module_of

HANDLE_MODULES = ("ray.actor", "ray._raylet")
"""Where the classes of handles, refs and ids are defined."""
FORKED = "Ray does not work in a forked child: do this in the parent, or spawn the process"
CLIENT = (
    "actors and refs cannot be saved or loaded through Ray Client (ray://): run the program on the "
    "cluster, as with `ray job submit`"
)

_inherited_nodes: list[object] = []


def _connected_node() -> object | None:
    this = getattr(sys.modules.get("ray._private.worker"), "global_worker", None)
    return this.node if this is not None and this.connected else None


os.register_at_fork(after_in_child=lambda: _inherited_nodes.append(_connected_node()))


def is_forked_from_ray() -> bool:
    """Whether this process has only its parent's connection to Ray, without the threads."""
    node = _connected_node() if _inherited_nodes else None
    return node is not None and node is _inherited_nodes[-1]


def handle_types() -> tuple[type, ...]:
    """The types that stand for something in the cluster."""
    if (ray := sys.modules.get("ray")) is None:
        return ()
    group = sys.modules["ray.util.placement_group"].PlacementGroup
    return ray.actor.ActorHandle, ray.actor.ActorClass, ray.ObjectRef, group


def client_handle_types() -> tuple[type, ...]:
    """Those that stand for something in a cluster which this process reaches by `ray://`."""
    client = sys.modules.get("ray.util.client.common")
    names = ("ClientActorHandle", "ClientActorClass", "ClientObjectRef")
    return tuple(getattr(client, name) for name in names if hasattr(client, name))


def uses_client() -> bool:
    client = getattr(sys.modules.get("ray.util.client"), "ray", None)
    return client is not None and bool(client.is_connected())


def cloudpickle_in_use() -> Any:
    """Ray's copy if it is there: the classes that came to an actor must stay the same classes."""
    return sys.modules.get("ray.cloudpickle.cloudpickle", cloudpickle.cloudpickle)


def function_of(obj: Any) -> Any:
    """The function that a `RemoteFunction` was made from. Anything else is returned as it is."""
    return obj._function if module_of(type(obj)) == "ray.remote_function" else obj


def is_object_store_buffer(base: object) -> bool:
    """Whether the base of an array is memory that Ray has handed over."""
    return module_of(type(base)) == "ray._raylet"
