"""The names under which code is saved, `module:Qualified.name`, and what they stand for today."""

import importlib
import pickle
import sys
import types
import weakref
from itertools import takewhile
from typing import Any

from registry.type_names import module_of
from snapshot.codec.code import identity, worker_main
from snapshot.ray_compat import actor_classes, by_value_classes, worker_process

MAIN = "__main__"

# These move things between their private modules, so the name at the top of the package is safer.
_FLAT_PACKAGES = frozenset({"numpy", "registry", "snapshot", *sys.stdlib_module_names})
# Such as the type of None: they claim to be in `builtins`, and are not.
_HIDDEN_TYPES = {
    value: f"types:{name}"
    for name, value in sorted(vars(types).items(), reverse=True)
    if isinstance(value, type) and value.__module__ == "builtins"
}
# What the other major version of numpy calls the same thing.
_ALIASES = {
    "numpy._core": "numpy.core",
    "numpy.core": "numpy._core",
    "numpy.char": "numpy",
    "numpy.rec": "numpy",
}
_MISSING = object()

nameless: "weakref.WeakSet[type]" = weakref.WeakSet()
"""The classes that have been saved or loaded by value."""


def name_of(obj: Any, qualname: str | None = None) -> str | None:
    """The name by which a later run finds `obj`, if it has one."""
    if qualname is None:
        qualname = qualname_of(obj)
    if "<" in qualname or actor_classes.base_of(obj) is not None:
        return None
    module = getattr(obj, "__module__", None) or _module_holding(obj, qualname)
    if module in (MAIN, "__mp_main__"):
        return f"{MAIN}:{qualname}" if _is_of_main_script(obj, qualname) else None
    package = module.partition(".")[0]
    if package in _FLAT_PACKAGES and _is_exported(package, qualname, obj):
        module = package
    found = _peek(module, qualname)
    if found is obj or _is_redefinition(found, obj):
        return "numpy:bool_" if (module, qualname) == ("numpy", "bool") else f"{module}:{qualname}"
    return _HIDDEN_TYPES.get(obj) if type(obj) is type else None


def _module_holding(obj: Any, qualname: str) -> str:
    try:
        return pickle.whichmodule(obj, qualname)  # type: ignore[attr-defined]
    except Exception:  # It asks every module, and `torch.classes` raises for a dotted name.
        return MAIN


def qualname_of(obj: Any) -> str:
    """A class that Ray sent by value has lost its place in an outer class or a function.

    Its methods have not, and an outer class that came with it still holds it.
    """
    if isinstance(obj, type) and obj.__qualname__ == obj.__name__:
        name = obj.__name__
        if getattr(sys.modules.get(module_of(obj)), name, None) is obj:
            return name
        return _place_by_methods(obj) or _place_among_carried(obj)
    return obj.__qualname__


def _place_by_methods(cls: type) -> str | None:
    for member in vars(cls).values():
        if type(member) is types.FunctionType:
            holder = member.__qualname__.rpartition(".")[0]
            # A named tuple's methods are made elsewhere, and know nothing of an outer class.
            is_generated = member.__code__.co_qualname.startswith("namedtuple.")
            if f".{holder}".endswith(f".{cls.__name__}") and not is_generated:
                return holder
    return None


def _place_among_carried(cls: type) -> str:
    # A class is sent before its members, which also keeps two that hold each other from looping.
    for outer in takewhile(lambda each: each is not cls, worker_process.received_classes()):
        holds = vars(outer).get(cls.__name__) is cls and outer.__module__ == cls.__module__
        if holds and "<" not in (place := qualname_of(outer)):
            return f"{place}.{cls.__name__}"
    return cls.__name__


def label_of(code: Any) -> str:
    """Spelled like a name, whether or not a look-up would find it."""
    return f"{code.__module__}:{qualname_of(code)}"


def key_of(cls: type) -> str:
    """For a class that is saved by value. It must not be the name of another class."""
    shadowed = isinstance(_peek(module_of(cls), qualname_of(cls)), type)
    return label_of(cls) + "@shadowed" * shadowed


def find(name: str) -> Any:
    """What `name` stands for. Raises what the import raises, or `AttributeError`."""
    module, _, qualname = name.partition(":")
    try:
        return descend(importlib.import_module(module), qualname)
    except (ImportError, AttributeError):
        if module == MAIN and (found := _find_carried(name)) is not None:
            return found
        for old, new in _ALIASES.items():
            if f"{module}.".startswith(f"{old}."):
                return descend(importlib.import_module(new + module.removeprefix(old)), qualname)
        raise


def descend(obj: Any, qualname: str) -> Any:
    for part in filter(None, qualname.split(".")):
        obj = getattr(as_written(obj), part)
    return obj


def as_written(obj: Any) -> Any:
    """In place of an `ActorClass`, its class: in a worker, the copy that came with the actor."""
    cls = actor_classes.written(obj)
    return obj if cls is obj else _carried_as(label_of(cls)) or cls


def is_of_main(name: str) -> bool:
    return name.startswith(f"{MAIN}:")


def type_name(cls: type) -> str:
    """How messages spell a type."""
    module = module_of(cls)
    return cls.__qualname__ if module in ("builtins", MAIN) else f"{module}.{cls.__qualname__}"


def _is_exported(package: str, qualname: str, obj: Any) -> bool:
    module = sys.modules.get(package)
    listed = qualname in getattr(module, "__all__", ()) or qualname in getattr(
        module, "__dict__", ()
    )
    return listed and getattr(module, qualname, None) is obj


def _peek(module: str, qualname: str) -> Any:
    try:
        return as_written(descend(sys.modules[module], qualname))
    except Exception:
        return _MISSING


def _is_of_main_script(obj: Any, qualname: str) -> bool:
    # A Ray worker holds copies of the driver's classes and cannot look them up. The driver checks.
    if worker_process.is_worker():
        return not isinstance(obj, type) or _came_from_driver(obj)
    found = _peek(MAIN, qualname)
    return found is obj or _is_redefinition(found, obj)


def _find_carried(name: str) -> Any:
    """What a worker has of the main script: classes, and the globals that their methods use."""
    if (cls := _carried_as(name)) is not None:
        return cls
    outer, _, member = name.rpartition(".")
    if not outer:
        return worker_main.find_global(name)
    holder = _find_carried(outer)
    return None if holder is None else getattr(as_written(holder), member, None)


def _carried_as(name: str) -> type | None:
    own = (cls for cls in worker_process.received_classes() if actor_classes.user_class(cls) is cls)
    return next((cls for cls in own if label_of(cls) == name), None)


def _came_from_driver(cls: type) -> bool:
    """Otherwise the main script's code made it here, as a call to `namedtuple` does."""
    return by_value_classes.id_of(cls) is not None and cls not in nameless


def _is_redefinition(found: Any, obj: Any) -> bool:
    return identity.may_replace(found, obj) and label_of(found) == label_of(obj)
