"""Ray's callables. Handles and refs are not here: they are nodes of a snapshot's graph."""

import importlib
from contextlib import suppress
from functools import reduce
from typing import Any

import ray
from ray.actor import ActorMethod
from ray.remote_function import RemoteFunction

from registry import Registrar
from snapshot.ray_compat import actor_creation, actor_handles, if_imported

registrar = Registrar("snapshot.ray")


def _remote_function_state(remote: Any) -> dict[str, Any]:
    """A decorated function's name stands for the `RemoteFunction`, and so is saved as text."""
    function = if_imported.function_of(remote)
    module, qualname = function.__module__, function.__qualname__
    with suppress(AttributeError):
        if _find(module, qualname) is remote:
            return {"module": module, "qualname": qualname}
    return {"function": function, "options": actor_creation.default_options(remote)}


def _find(module: str, qualname: str) -> Any:
    return reduce(getattr, qualname.split("."), importlib.import_module(module))


def _remote_function(state: dict[str, Any]) -> Any:
    if "function" not in state:
        return _find(state["module"], state["qualname"])
    if isinstance(state["function"], RemoteFunction):  # An actor saved the main script's, by name.
        return state["function"]
    decorate = ray.remote(**state["options"]) if state["options"] else ray.remote
    return decorate(state["function"])


registrar.adapter(RemoteFunction, get_state=_remote_function_state, rebuild=_remote_function)
registrar.adapter(
    ActorMethod,
    get_state=actor_handles.handle_and_name,
    rebuild=lambda state: getattr(*state),
)
