"""Writes a graph that is too deep for the pickler's recursion.

All values are reduced in a loop first. The stream then makes the empty instances, and fills them
from the far end back, so that the pickler finds what each refers to already written. Members are
still whole before their holders, except along a cycle.
"""

import gc
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from registry.products import UNTRACEABLE
from snapshot.codec.pickler import Options, Pickler
from snapshot.codec.types.instance_state import padded
from snapshot.stream_format import stream
from snapshot.stream_format.stream import Reduction

_LEAVES = frozenset({type(None), bool, int, float, str, bytes, bytearray})
_HEIGHT = 16
"""How deep the pickler is left to go by itself."""


@dataclass(frozen=True)
class _Fill:
    filler: Any
    obj: Any
    state: Any


class DeepPickler(Pickler):
    """A pickler whose recursion does not grow with the depth of the graph."""

    def __init__(self, root: object, options: Options) -> None:
        super().__init__(root, options)
        self._planned: dict[int, Reduction] = {}
        self._held: list[object] = []
        self._met: dict[int, Any] = {}
        self._shells: list[Any] = []
        self._fills: dict[int, _Fill] = {}

    def dump(self, top: Any) -> None:
        steps = self._plan(top)
        super().dump({"first": [self._shells, steps], **top})

    def reducer_override(self, obj: Any) -> Reduction:
        if type(obj) is _Fill:
            return obj.filler, (obj.obj, obj.state)
        # Taken out, so that a value which is met again on a cycle is noticed as usual.
        return self._planned.pop(id(obj), None) or super().reducer_override(obj)

    def _are_written(self, objects: list[Any]) -> list[bool]:
        return [id(each) in self._met for each in objects]

    def _written(self) -> dict[int, Any]:
        return self._met

    def _plan(self, top: Any) -> list[Any]:
        """What to write before `top`, in order."""
        steps: list[Any] = []
        heights = {id(top): 0}
        trail = [(top, self._members(top))]
        # A chain of far more instances than exist is being made up as it goes, and has no end.
        spare = 2 * (len(gc.get_objects()) + gc.get_freeze_count())
        while trail:
            if spare < 0:
                raise RecursionError
            holder, members = trail[-1]
            for member in members:
                if type(member) in _LEAVES:
                    continue
                if id(member) not in heights:
                    heights[id(member)], self._met[id(member)] = 0, member
                    spare -= type(member) not in UNTRACEABLE
                    trail.append((member, self._members(member)))
                    break
                heights[id(holder)] = max(heights[id(holder)], heights[id(member)] + 1)
            else:
                trail.pop()
                spare += type(holder) not in UNTRACEABLE
                if trail and (id(holder) in self._fills or heights[id(holder)] >= _HEIGHT):
                    steps.append(self._fills.get(id(holder), holder))
                    heights[id(holder)] = 0
                elif trail:
                    above = id(trail[-1][0])
                    heights[above] = max(heights[above], heights[id(holder)] + 1)
        return steps

    def _members(self, obj: Any) -> Iterator[Any]:
        if type(obj) in UNTRACEABLE:
            return chain(obj, obj.values()) if type(obj) is dict else iter(obj)
        reduction = super().reducer_override(obj)
        if not isinstance(reduction, tuple):
            return iter(())
        maker, args, state, items, entries, filler = padded(reduction)
        items, entries = list(items or ()), list(entries or ())
        # All of it is kept: a temporary that died would hand its id to another value.
        self._held.append((obj, args, state, items, entries))
        simple = maker is stream.keyed or all(
            type(arg) in _LEAVES or isinstance(arg, type) for arg in args
        )
        if state is not None and simple and not items and not entries:
            self._planned[id(obj)] = (maker, args)
            self._shells.append(obj)
            self._fills[id(obj)] = _Fill(filler or stream.fill_state, obj, state)
        else:
            parts = (iter(items) if items else None, iter(entries) if entries else None)
            self._planned[id(obj)] = (maker, args, state, *parts, filler)
        return chain(args, items, chain.from_iterable(entries), [state])
