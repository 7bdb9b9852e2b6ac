"""The places in a frame's variables where the loop has put a new object in place of the first.

After `x = x + 1` the caller still holds the first `x`, unchanged. A resume must not fill it.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from registry.attributes import every_attribute
from snapshot.codec.overwriting.keeping import is_only_attributes
from snapshot.core import paths
from snapshot.core.holdings import SCALARS
from snapshot.program.fingerprint import is_code

_MOST_PLACES = 512
_MOST_MEMBERS = 64
_DEPTH = 4


class _Place(NamedTuple):
    """A path, and the ids of the holder and the value at its end."""

    path: str
    holder: int
    value: int


class Replaced:
    """Keeps only ids. If an object's id is used again, nobody holds that object any more."""

    def __init__(self, variables: Mapping[str, Any], earlier: Collection[str] = ()) -> None:
        self._first = {place.path: place.value for place in _places(variables)}
        self._paths = set(earlier)

    def record(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        for path, _, value in _places(variables):
            if self._first.get(path, value) != value:
                self._paths.add(path)
        return {"replaced": sorted(self._paths)}


def links_at(variables: Mapping[str, Any], wanted: Collection[str]) -> set[tuple[int, int]]:
    """The ids of holder and value for each of those paths."""
    return {(holder, value) for path, holder, value in _places(variables) if path in wanted}


def _places(variables: Mapping[str, Any]) -> list[_Place]:
    """Those nearest to the variables."""
    found: list[_Place] = []
    pending = deque((name, variables, value, _DEPTH) for name, value in variables.items())
    while pending and len(found) < _MOST_PLACES:
        path, holder, value, depth = pending.popleft()
        if type(value) not in SCALARS and not is_code(value):
            found.append(_Place(path, id(holder), id(value)))
            members = islice(_members(value), _MOST_MEMBERS if depth else 0)
            pending += [(path + step, value, member, depth - 1) for step, member in members]
    return found


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    if type(value) in (list, tuple):
        yield from ((paths.item(at), member) for at, member in enumerate(value))
    elif type(value) is dict:
        first = list(islice(value.items(), _MOST_MEMBERS))
        yield from ((paths.item(key), member) for key, member in first if type(key) in (str, int))
    elif is_only_attributes(type(value)):
        yield from ((f".{name}", member) for name, member in every_attribute(value).items())
