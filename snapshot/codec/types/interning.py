"""Instances that their class's `__new__` hands out again, as a symbol table or a singleton does.

A load goes past the `__new__` of a built-in type's subclass. For these it must not: it would make
a second instance where pickle gives the one that exists.
"""

from collections.abc import Callable, Iterator
from functools import cache
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

from snapshot.stream_format import stream
from snapshot.stream_format.stream import Reduction


def unless_kept(cls: Any, reducer: Callable[[Any], Reduction]) -> Callable[[Any], Reduction]:
    """`reducer`, but pickle's own way for an instance that `cls.__new__` would return again."""
    if not isinstance(cls.__new__, FunctionType):
        return reducer
    kept = cache(lambda: set(map(id, _looked_up_by_new(cls))))
    return lambda obj: obj.__reduce_ex__(stream.PROTOCOL) if id(obj) in kept() else reducer(obj)


def _looked_up_by_new(cls: Any) -> Iterator[object]:
    new = cls.__new__
    namespaces = [new.__globals__, *map(vars, cls.__mro__)]
    for name in new.__code__.co_names:
        for found in (namespace[name] for namespace in namespaces if name in namespace):
            if type(found) is cls:
                yield found
            elif isinstance(found, dict | WeakValueDictionary):
                # Under its own value, or under its class. A table of all that were made, by a
                # serial number, is not one that `__new__` returns from.
                yield from (v for k, v in list(found.items()) if _is_key_of(k, v, cls))


def _is_key_of(key: object, value: object, cls: type) -> bool:
    parts = key if type(key) is tuple and not isinstance(value, tuple) else (key,)
    return type(value) is cls and any(part is cls or (part == value) is True for part in parts)
