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

Place = tuple[int | str, ...]
"""A function's name, one of its variables, and the steps from there to an object."""

Find = Callable[[list[Any]], list[Any]]
"""Gives each object as the root holds it, or None if the root does not."""


@dataclass(frozen=True)
class OriginSource:
    """Gives an encode that section."""

    collect: Callable[[Find], Mapping[Place, object]]
    """Called once the root is written. By its first place, each object, or None if it is gone."""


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
    """The term of each place, or None."""
    if "origins" not in saved.top:
        return {}
    with saved.explaining():
        (section,) = saved.arguments(saved.top["origins"])
        return {tuple(saved.items(place)): term for place, term in saved.entries(section)}
