"""Finds the largest values of a snapshot, in a time that does not grow with the snapshot."""

import heapq
from dataclasses import dataclass
from itertools import count

from snapshot import inspection
from snapshot._native import Term
from snapshot.cli import values

_COUNT = 5
_LEAST_BYTES = 1024
_SPREAD = 20
"""A container is listed whole if no item has more than one part in this many."""
_WORK = 1500
"""In members measured. Once it is spent, a holder is listed in place of what it holds."""
_TERMS_PER_WORK = 5000
"""Measuring a holder may pass over its whole stream."""
_STREAM_BYTES_PER_WORK = 4000


@dataclass(frozen=True)
class Sized:
    """A value, and the bytes of the arrays and long strings under it."""

    trail: inspection.LazyPath
    value: inspection.Description
    nbytes: int


def find(
    trail: inspection.LazyPath, top: inspection.Description, sizes: inspection.Sizes
) -> list[Sized]:
    """The largest first. None is listed together with its holder."""
    return _Search(sizes).run(trail, top)


_Holders = tuple[inspection.Description, ...]
_Member = tuple[int, str, inspection.Value]


class _Search:
    """Opens the largest holder that is left, until the largest values are arrays or the like."""

    def __init__(self, sizes: inspection.Sizes) -> None:
        self._sizes, self._work = sizes, float(_WORK)
        self._seen: set[inspection.Description | int] = set()

    def run(self, trail: inspection.LazyPath, top: inspection.Description) -> list[Sized]:
        order, found = count(), list[Sized]()
        self._seen.add(top if top.node is None else top.node)
        heap: list[tuple[int, int, inspection.LazyPath, inspection.Value, _Holders]] = []
        value, holders, nbytes = top, _Holders(), self._sizes.of(top, ())
        while True:
            members = self._members(value, holders)
            if members is None or (holders and _is_one_thing(value, nbytes, members)):
                found += [Sized(trail, value, nbytes)] if nbytes >= _LEAST_BYTES else []
                members = []
            for size, step, member in (each for each in members if each[0] >= _LEAST_BYTES):
                entry = (-size, next(order), trail.then(step), member, (*holders, value))
                heapq.heappush(heap, entry)
            if not heap or len(found) == _COUNT:
                return sorted(found, key=lambda each: -each.nbytes)
            negated, _, trail, member, holders = heapq.heappop(heap)
            value, nbytes = inspection.describe(member), -negated
            if value.node is not None:
                self._work -= value.part.size(0) / _STREAM_BYTES_PER_WORK

    def _members(self, holder: inspection.Description, holders: _Holders) -> list[_Member] | None:
        """Those that have a size and are new. None if it is not to be opened."""
        if holder.contents is not None or holder.length > self._work:
            return None
        members = []
        for step, member in holder.members_and_program():
            if self._work < 0:
                return None
            if type(member.term) is Term and (size := self._size(member, (*holders, holder))):
                members.append((size, step, member))
        return members

    def _size(self, value: inspection.Value, holders: _Holders) -> int:
        """0 for what has been measured before. An actor's stream is not read for this."""
        part, term = value
        self._work -= 1
        with part.explaining():
            node = part.external(term) if term.constructor == "external" else None
        key = node if isinstance(node, int) else inspection.describe(value)
        if not isinstance(key, int) and key.node is not None:
            key = key.node
        if key in self._seen:
            return 0
        self._seen.add(key)
        if isinstance(key, int):
            return self._sizes.of_node(key)
        if key.contents is None and key.length:
            self._work -= len(key.part.terms) / _TERMS_PER_WORK
        return self._sizes.of(key, holders)


def _is_one_thing(value: inspection.Description, nbytes: int, members: list[_Member]) -> bool:
    """Whether to list it whole: it is a module or the like, or it has many small parts."""
    if values.is_optimizer(value):
        return True
    sizes = [size for size, *_ in members]
    if value.is_module or value.is_by_column:
        return 2 * max(sizes, default=0) <= nbytes
    is_spread = _SPREAD * max(sizes, default=0) <= sum(sizes) > 0
    return value.kind == "container" and is_spread and not any(map(_is_node, members))


def _is_node(member: _Member) -> bool:
    return member[2].term.constructor == "external"
