"""Walks live objects, and names each by the steps that lead to it from a variable."""

import gc
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import chain, count
from types import CellType, FrameType, FunctionType, GeneratorType, SimpleNamespace
from typing import Any

import numpy as np

from registry.attributes import every_attribute
from snapshot._native import Reach
from snapshot.codec.code import names
from snapshot.codec.origins import Place
from snapshot.codec.overwriting.keeping import is_only_attributes, is_tensor
from snapshot.core import paths
from snapshot.core.holdings import BOUND_METHODS, CODE, SCALARS
from snapshot.program.fingerprint import is_code, is_tool
from snapshot.ray_compat import if_imported

_LARGE = 1000
_MOST_CHECKS = 32
_SEQUENCES = (list, tuple, deque)
_CLOSED = (set, frozenset, np.ndarray, FrameType, GeneratorType)
_OPEN_BASES = (object, SimpleNamespace, OrderedDict, defaultdict, dict, *_SEQUENCES)


def walk(starts: Mapping[Place, Any], enters: Callable[[Any], bool]) -> Iterator[tuple[Place, Any]]:
    """Each object once, at its nearest place."""
    pending, seen = deque(starts.items()), set()
    while pending:
        place, value = pending.popleft()
        if id(value) not in seen and has_place(value):
            seen.add(id(value))
            yield place, value
            if enters(value):
                pending += [((*place, step), member) for step, member in _members(value)]


def search(variables: Mapping[str, Any], wanted: set[int]) -> Iterator[tuple[Place, Any]]:
    """The objects with these ids, if they have a place."""
    left, checks = set(wanted), count()

    def enters(value: Any) -> bool:
        # A data set takes long to walk, and a native search soon tells that it is in vain.
        is_large = type(value) in (dict, *_SEQUENCES) and len(value) > _LARGE
        if left and is_large and next(checks) < _MOST_CHECKS:
            return not left.isdisjoint(map(id, reach([value]).parts()))
        return bool(left)

    for place, value in walk({(name,): value for name, value in variables.items()}, enters):
        if id(value) in left:
            left.remove(id(value))
            yield place, value


def look_up(variables: Mapping[str, Any], wanted: Iterable[Place]) -> dict[Place, Any]:
    """What is at those places, if anything is."""
    members: dict[int, dict[int | str, Any]] = {}

    def member(holder: Any, step: int | str) -> Any:
        if type(holder) in (list, tuple) and type(step) is int:
            return holder[step] if step < len(holder) else None
        if id(holder) not in members:
            members[id(holder)] = dict(_members(holder))
        return members[id(holder)].get(step)

    root: Any = variables
    found = ((place, reduce(member, place[1:], root.get(place[0]))) for place in wanted)
    return {place: value for place, value in found if type(value) not in SCALARS}


def is_data(value: Any) -> bool:
    return type(value) not in SCALARS and not is_code(value) and not is_tool(value)


def has_place(value: Any) -> bool:
    """Data, and the functions that are saved with what they hold."""
    return names.name_of(value) is None if type(value) is FunctionType else is_data(value)


def reach(roots: list[Any]) -> Reach:
    """All that `walk` would meet, and the members of sets, found natively."""
    return Reach(roots, _referents_of, sys.maxsize)


def _referents_of(cls: type) -> bool | Callable[[Any], list[Any]]:
    if cls is FunctionType:
        return lambda function: list(_held_by(function).values()) if has_place(function) else []
    if issubclass(cls, np.ndarray):
        return _in_array
    if issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ())):
        return lambda _: []
    return cls not in SCALARS and not issubclass(cls, CODE)


def _in_array(array: Any) -> list[Any]:
    if array.base is not None:
        return [array.base]
    return list(np.asarray(array).flat) if array.dtype == object else []


def _held_by(function: FunctionType) -> dict[str, Any]:
    fields = ("__closure__", "__defaults__", "__kwdefaults__", "__dict__")
    return {f".{field}": value for field in fields if (value := getattr(function, field))}


def _members(value: Any) -> Iterator[tuple[int | str, Any]]:
    """Other than scalars. Those of a set have no steps that another process would agree on."""
    cls, found = type(value), list[Iterable[tuple[Any, Any]]]()
    if cls is FunctionType:
        found.append(_held_by(value).items())
    elif cls is CellType:
        found.append((".cell_contents", each) for each in gc.get_referents(value))
    elif cls in BOUND_METHODS:
        found.append([(".__self__", value.__self__)])
    elif issubclass(cls, dict):
        found.append(_entries(list(dict.items(value))))
    elif base := next((each for each in _SEQUENCES if issubclass(cls, each)), None):
        found.append(enumerate(list(base.__iter__(value))))
    elif cls is np.ndarray and value.dtype == object:
        found.append(enumerate(value.flat))
    elif issubclass(cls, (*_CLOSED, *if_imported.handle_types())) or is_tensor(value):
        return iter(())
    elif not is_only_attributes(cls, _OPEN_BASES):
        return _parts(value)
    if cls not in (dict, *_SEQUENCES) and is_only_attributes(cls, _OPEN_BASES):
        found.append((paths.attribute(k), v) for k, v in every_attribute(value).items())
    return (each for each in chain(*found) if type(each[1]) not in SCALARS)


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """Of a type that is written in C, such as a `partial`: what the collector sees, by number.

    Python makes a `__dict__` only on demand. So one is asked for, and an empty one has no number.
    """
    object.__getstate__(value)
    parts = (each for each in gc.get_referents(value) if type(each) is not dict or each)
    return ((f"[<part {number}>]", each) for number, each in enumerate(filter(has_place, parts)))


def _entries(items: list[tuple[Any, Any]]) -> Iterator[tuple[str, Any]]:
    for number, (key, value) in enumerate(items):
        if type(key) not in SCALARS:
            yield f"[<key {number}>]", key
        if type(value) not in SCALARS:
            step = paths.item(key)
            yield f"[<value {number}>]" if "<" in step else step, value
