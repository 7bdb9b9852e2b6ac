"""Follows the set-up's objects through a `range` loop, for those who hold them from outside.

A resume fills the objects that the set-up has made again. After `x = x + 1` a caller still holds
the first `x`, which must not be filled. After `league.sort()` its agent is at another index.
"""

import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from snapshot._native import Term
from snapshot.codec.code.names import MAIN
from snapshot.codec.origins import Find, Place, saved_origins
from snapshot.codec.overwriting.keeping import is_tensor
from snapshot.core.holdings import Holdings
from snapshot.core.program_names import is_reserved
from snapshot.inspection.streams import ParsedStream, constructor_of
from snapshot.program import places
from snapshot.program.baseline import is_the_shells
from snapshot.program.users_code import is_users
from snapshot.program.variables import read_frame
from snapshot.ray_compat import if_imported

_OWN = ""
"""Stands for the loop's function in a place."""
_nearest = partial(places.nearest, most=512, width=64, depth=4)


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
    """The handles of callers that the root no longer holds."""


class Origins:
    """Follows all that the calling frames hold.

    Other holders, such as a library, cannot be seen. For their sake it also follows the objects
    nearest to the loop's variables. Of these it keeps only ids: if an id is used again, nobody
    holds that object any more.
    """

    def __init__(self, frame: FrameType, variables: Mapping[str, Any]) -> None:
        self._callers = list(_callers(frame))
        own = _placed(variables)
        self._first = {place: id(value) for place, value in _nearest(own).items()}
        held = self._of_callers()
        self._held = {place: id(value) for place, value in held.items()}
        self._views = _views(own, held)
        self._inside: list[Place] = []
        """Where the root has held a member of a caller's object, and not that object itself."""
        self._searched: set[Place] = set()

    def collect(self, variables: Mapping[str, Any], find: Find) -> dict[Place, object]:
        now = _nearest(_placed(variables))
        by_id = {id(value): value for value in now.values()}
        moved = {at: by_id.get(id_) for at, id_ in self._first.items() if id(now.get(at)) != id_}
        # The loop may have assigned a global, which is then program state.
        held = {
            at: each for at, each in self._of_callers().items() if id(each) == self._held.get(at)
        }
        held |= places.look_up(held, self._inside)
        followed = moved | self._views | held
        found = dict(zip(followed, find(list(followed.values())), strict=True))
        lacking = {at: held[at] for at in held if found[at] is None and at not in self._searched}
        return found | self._search(lacking, find) if lacking else found

    def _search(self, lacking: Mapping[Place, Any], find: Find) -> dict[Place, object]:
        """Once is enough: the loop cannot reach an object that the root lacks."""
        reached = Holdings(list(lacking.values())).all()
        pairs = zip(reached, find(reached), strict=True)
        written = {id(each): saved for each, saved in pairs if saved is not None}
        members = places.search(lacking, written.keys(), stops=written) if written else {}
        self._searched.update(lacking)
        self._inside += members
        return {place: written[id(value)] for place, value in members.items()}

    def pairing(self, saved: ParsedStream, variables: Mapping[str, Any]) -> Pairing:
        """Call before the load. Whatever it cannot find today is left to its path."""
        terms = saved_origins(saved)
        today = places.look_up(_placed(variables) | self._of_callers(), terms)
        objects = {place: value for place, value in today.items() if type(terms[place]) is Term}
        kept = set(map(id, objects.values()))
        edited = {place[:2] for place in terms.keys() - today.keys()}
        gone = {place: value for place, value in today.items() if place not in objects}
        of_callers = {at: gone[at] for at in gone if at[0] != _OWN and at[:2] not in edited}
        others = set(map(id, Holdings(variables).all())) - kept
        dropped = places.search(of_callers, others, stops=kept).values()
        own = (value for place, value in gone.items() if place[0] == _OWN)
        nodes = {
            saved.external(terms[place]): value
            for place, value in objects.items()
            if constructor_of(terms[place]) == "external"
        }
        return Pairing(
            objects,
            frozenset(map(id, (*own, *dropped))) - kept,
            {node: value for node, value in nodes.items() if isinstance(node, int)},
            tuple(each for each in dropped if issubclass(type(each), if_imported.handle_types())),
        )

    def _of_callers(self) -> dict[Place, Any]:
        """Read anew each time, so that nothing here keeps an actor or an array alive."""
        variables: dict[Place, Any] = {}
        for frame in self._callers:
            for name, value in read_frame(frame).items():
                if places.is_data(value) and not (is_reserved(name) or is_the_shells(name)):
                    variables.setdefault((frame.f_code.co_qualname, name), value)
        return variables


current: ContextVar[Origins | None] = ContextVar("origins", default=None)
"""Set during a save of `range`."""


def _callers(frame: FrameType) -> Iterator[FrameType]:
    """Innermost first, those of the user's code, which may be an installed package."""
    package, caller = _package_of(frame), frame.f_back
    while caller is not None:
        if is_users(caller.f_globals) or _package_of(caller) == package != MAIN:
            yield caller
        caller = caller.f_back


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _placed(variables: Mapping[str, Any]) -> dict[Place, Any]:
    return {(_OWN, name): value for name, value in variables.items()}


def _views(own: Mapping[Place, Any], callers: Mapping[Place, Any]) -> dict[Place, Any]:
    """The loop's arrays and tensors over the memory of another one, which a caller holds."""
    kinds = (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray))
    theirs = Holdings(list(callers.values()), sought=kinds)
    shared = set(map(_memory, theirs.found())) - {None}
    ours = Holdings(list(own.values()), sought=kinds).found() if shared else ()
    views = {id(each) for each in ours if each not in theirs and _memory(each) in shared}
    return places.search(own, views, stops=views) if views else {}


def _memory(value: Any) -> int | None:
    """Equal for those that have one owner."""
    if is_tensor(value):
        torch = sys.modules["torch"]
        return torch._C._storage_address(value) if torch._C._has_storage(value) else None
    return id(value if value.base is None else value.base)
