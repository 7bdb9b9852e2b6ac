"""Decides whether two classes or functions are the same code, where `is` cannot tell.

It cannot when one has come from another process by value, or when a `def` has run twice.
"""

import builtins
import hashlib
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, Self

from snapshot.ray_compat import actor_classes, by_value_classes

_ATOMS = (type(None), bool, int, float, str, bytes)
_DEPTH = 12
_MOST_ITEMS = 256
_MOST_LAYERS = 32


@dataclass(frozen=True)
class ClassIdentity:
    """Tells apart the classes that one function makes under one name, from process to process."""

    class_id: str
    """Equal only for one class and its copies."""
    digest: bytes
    """Of its public attributes, and of its methods' defaults and closures."""

    @classmethod
    def of(cls, subject: object) -> Self:
        written = actor_classes.user_class(subject)
        members = sorted(vars(written).items())
        own = [(n, m) for n, m in members if type(m) is FunctionType or not n.startswith("_")]
        values = repr(_structure(own, lambda other: type(other).__name__))
        return cls(by_value_classes.assign_id(written), hashlib.sha256(values.encode()).digest())

    def looks_like(self, other: Self) -> bool:
        return self.class_id == other.class_id or self.digest == other.digest


def is_same_function(one: FunctionType, other: FunctionType) -> bool:
    """Whether two in this process have equal code, and the same defaults and closure."""

    def opaque(value: object) -> Hashable:
        return value if type(value) is CodeType else id(value)

    same_module = one.__module__ == other.__module__
    return same_module and _structure(one, opaque) == _structure(other, opaque)


def may_replace(new: Any, old: Any) -> bool:
    """Whether `new` can be a later definition of `old`, as when a notebook's cell runs again."""
    if isinstance(old, type):
        return isinstance(new, type) and _may_replace_class(new, old)
    if not (isinstance(old, FunctionType) and isinstance(new, FunctionType)):
        return False
    # A wrapper borrows the name of what it wraps; the code objects keep their own.
    alike = new.__code__.co_qualname == old.__code__.co_qualname == old.__qualname__
    # One `def` in a loop makes several functions, each with its own defaults.
    return alike and new.__code__ is not old.__code__


def _may_replace_class(new: type, old: type) -> bool:
    """False for classes that only share a name: made in a loop, or by a call such as `type`."""
    if new in old.__mro__ or old in new.__mro__ or _code_ids(new) & _code_ids(old):
        return False
    is_script = hasattr(sys.modules["__main__"], "__file__") and not (
        hasattr(sys, "ps1") or hasattr(builtins, "get_ipython")
    )
    return not (is_script and old.__module__ == "__main__")


def _code_ids(cls: type) -> set[int]:
    """Of the methods that were written in its body."""
    functions = (member for member in vars(cls).values() if type(member) is FunctionType)
    prefix = f"{cls.__qualname__}."
    return {id(f.__code__) for f in functions if f.__code__.co_qualname.startswith(prefix)}


def wrapper_layers(obj: Any) -> tuple[str, ...]:
    """From the outermost wrapper inwards. A code object keeps its own name."""
    layers: list[str] = []
    while obj is not None and len(layers) < _MOST_LAYERS:
        layers.append(obj.__code__.co_qualname if type(obj) is FunctionType else type(obj).__name__)
        obj = getattr(obj, "__dict__", {}).get("__wrapped__")
    return tuple(layers)


def _structure(obj: Any, opaque: Callable[[Any], Hashable], path: tuple[int, ...] = ()) -> Hashable:
    """Follows defaults, closures and small containers. `opaque` speaks for all else."""
    if type(obj) in _ATOMS:
        return repr(obj)
    if id(obj) in path or len(path) > _DEPTH:
        return ...
    if type(obj) is FunctionType:
        parts = [obj.__qualname__, obj.__code__, obj.__defaults__, obj.__kwdefaults__]
        for cell in obj.__closure__ or ():
            with suppress(ValueError):  # The variable has not been assigned yet.
                parts.append(cell.cell_contents)
    elif type(obj) in (tuple, list, dict) and len(obj) <= _MOST_ITEMS:
        parts = list(obj.items() if type(obj) is dict else obj)
    else:
        return opaque(obj)
    return tuple(_structure(part, opaque, (*path, id(obj))) for part in parts)
