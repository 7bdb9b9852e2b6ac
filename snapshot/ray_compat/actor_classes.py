"""The three things that Ray makes of one class, and the ways between them.

There is the class as it was written, the subclass that actors are instances of, and the
`ActorClass` that starts them. A stream means the first by a name, also where a decorator has left
the `ActorClass` under that name.
"""

import inspect
import sys
from types import FunctionType, MethodType
from typing import Any

from snapshot.ray_compat import worker_process

_WRITTEN = "__ray_actor_class__"
CALL_METHOD = "__ray_call__"
"""Every actor has it: it runs the function that it is sent."""
LIFECYCLE_METHODS = ("__ray_ready__", "__ray_shutdown__", "__ray_terminate__")


def base_of(cls: object) -> type | None:
    """The class as it was written, if `cls` is Ray's subclass of it."""
    return vars(cls).get(_WRITTEN) if isinstance(cls, type) else None


def written(obj: Any) -> Any:
    """The class that an `ActorClass` was made from. Anything else is returned as it is."""
    actor_class = getattr(sys.modules.get("ray.actor"), "ActorClass", ())
    return getattr(obj, _WRITTEN) if issubclass(type(obj), actor_class) else obj


def subclass_of(cls: type, preferred: type) -> type:
    """Ray's subclass of `cls`: `preferred` if it is one, else the newest, else `cls` itself."""
    candidates: list[type] = [preferred, *reversed(type.__subclasses__(cls))]
    return next((each for each in candidates if base_of(each) is cls), cls)


def subclass_holding(function: FunctionType) -> type | None:
    """In a worker, the subclass whose wrapper for a method this is, as `self.static` gives."""
    name = function.__name__
    own = (
        cls
        for cls in worker_process.received_classes()
        if _WRITTEN in vars(cls) and name in vars(cls)
    )
    return next((cls for cls in own if getattr(cls, name, None) is function), None)


def bound_as_ray_does(function: FunctionType, owner: object) -> Any:
    """`function` as a method of an actor, with the wrapper that Ray's subclass has for it."""
    name = getattr(function, "__name__", "")
    is_own = inspect.getattr_static(base_of(type(owner)), name, None) is function
    if not is_own:
        return MethodType(function, owner)
    return inspect.getattr_static(type(owner), name).__get__(owner)


def user_class(cls: Any) -> type:
    """The class as its author wrote it, given it, Ray's subclass or an `ActorClass`."""
    return getattr(cls, _WRITTEN, cls)


def use_written_methods(cls: type) -> None:
    """Make Ray's subclass call the functions that the written class has now.

    It wraps those that the class had at `ray.remote`. A class that is unpickled again gets new
    functions, with another copy of their globals.
    """
    if (base := base_of(cls)) is None:
        return
    for name, method in list(vars(cls).items()):
        new = inspect.getattr_static(base, name, None)
        if not (inspect.isfunction(method) and inspect.isfunction(new)):
            continue
        old = getattr(method, "__wrapped__", method)
        if old is new or getattr(old, "__code__", None) != new.__code__:
            continue
        if old is method:
            setattr(cls, name, new)
            continue
        for cell in method.__closure__ or ():
            if cell.cell_contents is old:
                cell.cell_contents = vars(method)["__wrapped__"] = new


def is_actor_class(obj: object) -> bool:
    return issubclass(type(obj), getattr(sys.modules.get("ray.actor"), "ActorClass", ()))


def is_rays_attribute(name: str) -> bool:
    """Whether Ray itself sets it on an `ActorClass` or on its subclass."""
    return name.startswith("_ray") or name in ("_default_options", "_remote")
