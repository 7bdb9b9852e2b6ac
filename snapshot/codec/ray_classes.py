"""The three things that Ray makes of one class, and the ways between them.

There is the class as it was written, the subclass that actors are instances of, and the
`ActorClass` that starts them. A stream means the first by a name, also where a decorator has left
the `ActorClass` under that name.
"""

import sys
from pathlib import PurePath
from typing import Any

_WRITTEN = "__ray_actor_class__"


def is_worker() -> bool:
    script = PurePath(getattr(sys.modules["__main__"], "__file__", None) or "")
    return script.parts[-2:] == ("workers", "default_worker.py")


def carried() -> list[type]:
    """In a worker, the classes that have come by value, oldest first. Elsewhere none."""
    if not is_worker():
        return []
    tracked = sys.modules["ray.cloudpickle.cloudpickle"]._DYNAMIC_CLASS_TRACKER_BY_CLASS
    return [each for each in list(tracked) if isinstance(each, type)]


def base_of(cls: object) -> type | None:
    """The class as it was written, if `cls` is Ray's subclass of it."""
    return vars(cls).get(_WRITTEN) if isinstance(cls, type) else None


def written(obj: Any) -> Any:
    """The class that an `ActorClass` was made from. Anything else is returned as it is."""
    actor_class = getattr(sys.modules.get("ray.actor"), "ActorClass", ())
    return getattr(obj, _WRITTEN) if issubclass(type(obj), actor_class) else obj


def subclass_of(cls: type) -> type:
    """Ray's subclass of `cls`, or `cls` where there is none."""
    subclasses: list[type] = type.__subclasses__(cls)
    made = [subclass for subclass in subclasses if base_of(subclass) is cls]
    # An actor's own class came by value. An import of its module has made a second one.
    own = [each for each in carried() if each in made]
    return own[0] if own else made[-1] if made else cls
