"""The section of a stream that says what has become of the objects that a set-up made.

It refers only to values that the root holds, so it adds no data and cannot make a save fail.
"""

import io
import operator
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from snapshot.codec.interpreter import without_a_thread_switch
from snapshot.inspection.streams import ParsedStream
from snapshot.ray_compat import if_imported

Place = tuple[int | str, ...]
"""A variable of the loop, and the steps from there to an object."""


def identity(obj: object) -> int:
    """Its `id`, except that all handles of one actor have the same identity."""
    return hash(obj) if issubclass(type(obj), if_imported.handle_types()) else id(obj)


@dataclass(frozen=True)
class Written:
    """What a stream has, once its root is written."""

    has: Callable[[list[Any]], list[bool]]
    by_identity: Callable[[], dict[int, Any]]
    """All of it, which is slow to list."""


@dataclass(frozen=True)
class OriginSource:
    """Gives an encode that section."""

    collect: Callable[[Written], Mapping[Place, object]]
    """By its first place, each object. For one that is gone, whether its members are listed."""


def are_in_memo(memo: Any, objects: list[Any]) -> list[bool]:
    """A pickler's memo answers no questions, and making a dict of it takes longer than pickling.

    Handing it to another pickler is quick, and adds one reference to each object in it.
    """
    before, after, other = list[int](), list[int](), pickle.Pickler(io.BytesIO())
    without_a_thread_switch(
        [
            partial(before.extend, map(sys.getrefcount, objects)),
            partial(setattr, other, "memo", memo),
            partial(after.extend, map(sys.getrefcount, objects)),
        ]
    )
    return list(map(operator.lt, before, after))


def saved_origins(saved: ParsedStream) -> dict[Place, Any]:
    """The term of each place, or a bool for an object that is gone."""
    if "origins" not in saved.top:
        return {}
    with saved.explaining():
        (section,) = saved.arguments(saved.top["origins"])
        return {tuple(saved.items(place)): term for place, term in saved.entries(section)}
