"""Finds the paths of values in a graph that has been encoded. Only reports need them."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType
from typing import Any

from snapshot.codec.types.instance_state import attributes_of
from snapshot.core import paths
from snapshot.core.paths import Attribute, Item, Step
from snapshot.stream_format import stream

Edge = tuple[tuple[Step, ...], Any]
"""The steps from a value to one that it holds. There are none where Python has no spelling."""

LEAVES = frozenset({type(None), bool, int, float, str, bytes, bytearray})
# torch's modules keep their members in these, and show them as attributes.
_MEMBER_DICTS = ("_modules", "_parameters", "_buffers")


class Graph:
    """The graph as it was saved: without what is transient, and with the states that rules gave."""

    def __init__(
        self, root: Any, reductions: Mapping[int, Any], plain_types: Collection[type]
    ) -> None:
        self._root = root
        self._reductions = reductions
        self._plain_types = plain_types

    def paths(self, values: Collection[Any]) -> list[str]:
        """A shortest path to each value."""
        wanted = set(map(id, values))
        # Each entry also holds its value, so that the id of a temporary is not used again.
        routes: dict[int, tuple[int, tuple[Step, ...], Any]] = {id(self._root): (0, (), self._root)}
        wanted.discard(id(self._root))
        pending = deque([self._root])
        while pending and wanted:
            holder = pending.popleft()
            for steps, value in self._edges(holder):
                if type(value) not in LEAVES and id(value) not in routes:
                    routes[id(value)] = (id(holder), steps, value)
                    wanted.discard(id(value))
                    pending.append(value)
        return [_spell(id(value), routes) for value in values]

    def _edges(self, obj: Any) -> Iterator[Edge]:
        cls = type(obj)
        reduction = self._reductions.get(id(obj))
        if reduction is not None and reduction[0] in (stream.external, stream.refused):
            return
        yield from _items(obj)
        if reduction is not None:
            yield from _parts(obj, *reduction)
        elif cls in self._plain_types:
            yield from _members(object.__getstate__(obj))
            yield (Attribute("__class__"),), cls


def _spell(key: int, routes: Mapping[int, tuple[int, tuple[Step, ...], Any]]) -> str:
    backwards: list[Step] = []
    while key in routes:
        key, steps, _ = routes[key]
        backwards.extend(reversed(steps))
    return paths.format(reversed(backwards))


def _items(obj: Any) -> Iterator[Edge]:
    cls = type(obj)
    if issubclass(cls, dict):
        for key, value in list(dict.items(obj)):
            if type(value) not in LEAVES:
                yield (Item(key),), value
            yield (), key
    elif issubclass(cls, list | tuple | deque):
        names = getattr(cls, "_fields", ())
        for index, value in enumerate(list(obj)):
            if type(value) not in LEAVES:
                yield (Attribute(names[index]) if index < len(names) else Item(index),), value
    elif issubclass(cls, set | frozenset):
        yield from (((), value) for value in list(obj))


def _parts(obj: Any, maker: Any, args: Any, state: Any = None, *rest: Any) -> Iterator[Edge]:
    if maker is stream.function and isinstance(obj, FunctionType):
        fields, attributes, captured, _ = state
        for index, cell in enumerate(obj.__closure__ or ()):
            yield (Attribute("__closure__"), Item(index)), cell
        yield from _members({**fields, **attributes, "__globals__": captured})
        return
    if maker is stream.container:
        state = state[1], state[-1]  # The attributes and the setting: the items have been seen.
    if maker is stream.cell:
        state = ({"cell_contents": state[0]},) if state else ()
    has_filler = len(rest) == 3 and isinstance(rest[2], stream.Constructor)
    has_filler = has_filler and rest[2] is not stream.fill_state
    for part in state if has_filler else (state,):
        yield from _members(part)
    if maker is stream.product:
        _, _, positional, keywords, rewinds = args
        args = ({"__args__": positional, "__kwargs__": keywords, "__before__": rewinds},)
    for part in args or ():
        yield from _members(part)


def _members(state: Any) -> Iterator[Edge]:
    """A state's entries as attributes, if it is a dict of names."""
    attributes = attributes_of(state)
    if (
        type(state) not in (dict, tuple)
        or not attributes
        or not all(map(paths.is_attribute, attributes))
    ):
        yield (), state
        return
    for name, value in attributes.items():
        if name in _MEMBER_DICTS and isinstance(value, dict):
            yield from (((paths.member(key),), member) for key, member in value.items())
        else:
            yield (Attribute(name),), value
