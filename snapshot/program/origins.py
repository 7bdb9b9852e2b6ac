"""Follows the set-up's objects through a `range` loop, for those who hold them from outside.

A resume fills the objects that the set-up has made again. After `x = x + 1` a caller still holds
the first `x`, which must not be filled. After `league.sort()` its agent is at another index.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import compress
from types import FrameType
from typing import Any

from snapshot._native import Term
from snapshot.codec.origins import Place, Written, identity, saved_origins
from snapshot.inspection.streams import ParsedStream, constructor_of
from snapshot.program import held_outside, places
from snapshot.ray_compat import if_imported


@dataclass(frozen=True)
class Pairing:
    """What a resume knows of today's objects, beyond their paths."""

    objects: Mapping[Place, object] = field(default_factory=dict)
    """Each stands for the saved value of that place."""
    replaced: frozenset[int] = frozenset()
    """The ids of those that the snapshot no longer holds. They are not filled."""
    links: Mapping[int, Any] = field(default_factory=dict)
    """By node, the handle that stands for it."""
    dropped_links: tuple[Any, ...] = ()
    """The handles that others hold, and the root no longer does."""


class Origins:
    """Knows each such object by its place in the loop's variables when the loop began.

    It keeps only identities, and so no actor or array alive. If an id is used again, nobody holds
    the first object any more. Its memory may outlive a view, so a view's address must match too.
    """

    def __init__(self, frame: FrameType, variables: Mapping[str, Any]) -> None:
        self._frame = frame
        held, views = held_outside.ids_among(variables)
        shared = dict(places.search(variables, held | views))
        self._followed = {place: identity(value) for place, value in shared.items()}
        self._addresses = {
            place: held_outside.address(value)
            for place, value in shared.items()
            if id(value) in views
        }
        self._gone: dict[Place, bool] = {}
        """Whether the members that the root still held are followed in its stead."""

    def collect(self, variables: Mapping[str, Any], written: Written) -> dict[Place, object]:
        now = places.look_up(variables, self._followed)
        now = {at: value for at, value in now.items() if identity(value) == self._followed[at]}
        found = dict(compress(now.items(), written.has(list(now.values()))))
        if len(found) < len(self._followed):
            everything = written.by_identity()
            self._note_gone(everything)
            found = {place: everything[key] for place, key in self._followed.items()}
        for place, address in self._addresses.items():
            if place in found and held_outside.address(found[place]) != address:
                del found[place], self._followed[place]
                self._gone[place] = False
        return self._gone | found

    def _note_gone(self, everything: Mapping[int, Any]) -> None:
        """After `league = sorted(league)`, the caller sees the agents through the first list."""
        gone = [place for place, key in self._followed.items() if key not in everything]
        keys = {place: self._followed.pop(place) for place in gone}
        held = held_outside.on_the_stack(self._frame, set(keys.values())) if gone else {}
        self._gone |= {place: key in held for place, key in keys.items()}
        starts = {place: held[key] for place, key in keys.items() if key in held}
        for place, value in places.walk(starts, lambda each: identity(each) not in everything):
            if identity(value) in everything and place not in self._gone:
                self._followed.setdefault(place, identity(value))

    def pairing(self, saved: ParsedStream, variables: Mapping[str, Any]) -> Pairing:
        """Call before the load. Whatever it cannot find today is left to its path."""
        terms = saved_origins(saved)
        today = places.look_up(variables, terms)
        gone = {id(value) for place, value in today.items() if type(terms[place]) is not Term}
        objects = {place: value for place, value in today.items() if id(value) not in gone}
        kept = set(map(id, objects.values()))
        edited = {place[0] for place in terms.keys() - today.keys()}
        whole = {at: today[at] for at in today if terms[at] is True and at[0] not in edited}
        inside = [value for _, value in places.walk(whole, lambda each: id(each) not in kept)]
        dropped = [each for each in (*today.values(), *inside) if id(each) not in kept]
        nodes = {
            saved.external(terms[place]): value
            for place, value in objects.items()
            if constructor_of(terms[place]) == "external"
        }
        return Pairing(
            objects,
            frozenset(map(id, dropped)),
            {node: value for node, value in nodes.items() if isinstance(node, int)},
            tuple(each for each in dropped if issubclass(type(each), if_imported.handle_types())),
        )


current: ContextVar[Origins | None] = ContextVar("origins", default=None)
"""Set during a save of `range`."""
