"""Walks live objects, and names each by the steps that lead to it from a frame's variable."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Set
from itertools import chain, count, islice
from types import BuiltinMethodType, MethodType, SimpleNamespace
from typing import Any

from registry.attributes import every_attribute
from snapshot.codec.origins import Place
from snapshot.codec.overwriting.keeping import is_only_attributes, is_tensor
from snapshot.core import paths
from snapshot.core.holdings import SCALARS, Holdings
from snapshot.program.fingerprint import is_code, is_tool
from snapshot.ray_compat import if_imported

_LARGE = 1000
_MOST_CHECKS = 32
_SEQUENCES = (list, tuple, deque)
_OPEN_BASES = (object, SimpleNamespace, OrderedDict, defaultdict, dict, *_SEQUENCES)


def walk(
    starts: Mapping[Place, Any], enters: Callable[[Any], bool] = lambda _: True
) -> Iterator[tuple[Place, Any]]:
    """Each object once, at its nearest place."""
    pending, seen = deque(starts.items()), set()
    while pending:
        place, value = pending.popleft()
        if id(value) not in seen and is_data(value):
            seen.add(id(value))
            yield place, value
            if enters(value):
                pending += [((*place, step), member) for step, member in _members(value)]


def search(
    starts: Mapping[Place, Any], wanted: Set[int], stops: Container[int]
) -> dict[Place, Any]:
    """The objects with the `wanted` ids. It looks into none of the `stops`."""
    checks = count()

    def enters(value: Any) -> bool:
        if id(value) in stops:
            return False
        # A data set takes long to walk, and a native search soon tells that it is in vain.
        is_large = type(value) in (dict, *_SEQUENCES) and len(value) > _LARGE
        if is_large and next(checks) < _MOST_CHECKS:
            return not wanted.isdisjoint(map(id, Holdings(value).all()))
        return True

    return {place: value for place, value in walk(starts, enters) if id(value) in wanted}


def nearest(starts: Mapping[Place, Any], most: int, width: int, depth: int) -> dict[Place, Any]:
    """Up to `most` places, however large the graph is. An object may have several."""
    found: dict[Place, Any] = {}
    pending = deque((place, value, depth) for place, value in starts.items())
    while pending and len(found) < most:
        place, value, left = pending.popleft()
        if is_data(value):
            found[place] = value
            members = _members(value, width) if left else ()
            pending += [((*place, step), member, left - 1) for step, member in members]
    return found


def look_up(variables: Mapping[Place, Any], wanted: Iterable[Place]) -> dict[Place, Any]:
    """What is at those places, if anything is."""
    members: dict[Place, dict[int | str, Any]] = {}

    def at(place: Place, holder: Any) -> Any:
        for length in range(2, len(place)):
            if place[:length] not in members:
                members[place[:length]] = dict(_members(holder))
            holder = members[place[:length]].get(place[length])
        return holder

    found = ((place, at(place, variables.get(place[:2]))) for place in wanted)
    return {place: value for place, value in found if value is not None}


def is_data(value: Any) -> bool:
    return type(value) not in SCALARS and not is_code(value) and not is_tool(value)


def _members(value: Any, most: int | None = None) -> Iterator[tuple[int | str, Any]]:
    """Other than scalars. Those of a set have no steps that another process would agree on."""
    cls, found = type(value), list[Iterable[tuple[Any, Any]]]()
    if cls in (MethodType, BuiltinMethodType):
        found.append([(".__self__", value.__self__)])
    elif issubclass(cls, dict):
        found.append(_entries(list(islice(dict.items(value), most))))
    elif base := next((each for each in _SEQUENCES if issubclass(cls, each)), None):
        found.append(enumerate(list(islice(base.__iter__(value), most))))
    elif issubclass(cls, if_imported.handle_types()) or is_tensor(value):
        return iter(())
    if cls not in (dict, *_SEQUENCES) and is_only_attributes(cls, _OPEN_BASES):
        attributes = islice(every_attribute(value).items(), most)
        found.append((paths.attribute(name), member) for name, member in attributes)
    return (each for each in chain(*found) if type(each[1]) not in SCALARS)


def _entries(items: list[tuple[Any, Any]]) -> Iterator[tuple[str, Any]]:
    for number, (key, value) in enumerate(items):
        if type(key) not in SCALARS:
            yield f"[<key {number}>]", key
        if type(value) not in SCALARS:
            step = paths.item(key)
            yield f"[<value {number}>]" if "<" in step else step, value
