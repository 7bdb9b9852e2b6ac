"""`rebound-variable`: the loop has moved a variable on, and `steps` still saves its old value."""

import sys
import traceback
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from registry.attributes import every_attribute
from snapshot.api.frame_code import CodeFacts, Variable, value_of
from snapshot.codec.code.names import type_name
from snapshot.core.holdings import SCALARS, Holdings
from snapshot.core.notices import REBOUND_VARIABLE
from snapshot.errors import Notice
from snapshot.program.variables import read_frame

_MOST_MEMBERS = 256
"""A container with more is a collection of data, and not of variables."""
_MOST_SEARCHED = 50_000
_REMEDY = "loop with store.range, or change it in place, or pass steps a function that returns it"


@dataclass(frozen=True)
class _Member:
    """Where a variable's value lay in the saved container. It keeps no value alive."""

    key: object
    identity: int


class RebindWatch:
    """The variables that held the object given to `steps`, or its members, when it was given."""

    def __init__(self, obj: object, caller: FrameType) -> None:
        self._obj = obj
        # A frame that was kept would keep its variables once its function had returned.
        self._frame_id, self._code, self._globals = id(caller), caller.f_code, caller.f_globals
        self._watched: dict[Variable, _Member | None] = {}
        with suppress(Exception):
            self._start(caller)

    def _start(self, caller: FrameType) -> None:
        facts, scope = CodeFacts(caller.f_code, caller.f_lasti), self._scope(caller)
        spelled = facts.in_call()
        self._watched = {each: None for each in spelled if value_of(each, scope) is self._obj}
        members, written, targets = _members(self._obj), facts.keys_written(), facts.loop_targets()
        kinds = Counter(map(type, members.values()))
        is_display = not self._watched
        named = [(name,) for name in scope if isinstance(name, str)]
        for variable in dict.fromkeys([*spelled, *named]):
            if variable[0] not in scope or variable[0] in targets or variable in self._watched:
                continue
            value = value_of(variable, scope)
            for key, member in members.items():
                if member is not value or key in written:
                    continue
                # Equal numbers are often one object, and one of many alike is often a temporary.
                is_alone = type(value) not in SCALARS and kinds[type(value)] == 1 < len(members)
                is_put = is_display and variable in spelled and value is not None
                if key == variable[-1] or is_put or is_alone:
                    self._watched[variable] = _Member(key, id(value))

    def _scope(self, frame: FrameType | None) -> dict[str, Any]:
        code = self._code
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        used = set(code.co_names) - own
        scope = {name: self._globals[name] for name in sorted(used) if name in self._globals}
        if frame is not None and code.co_name != "<module>":
            scope |= read_frame(frame)
        return scope

    def notices(self) -> list[Notice]:
        """For the variables that are rebound now, and have had none yet."""
        if self._watched:
            with suppress(Exception):
                return list(self._notices())
        return []

    def _notices(self) -> Iterator[Notice]:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        own = (each for each in frames if id(each) == self._frame_id and each.f_code is self._code)
        scope, members = self._scope(next(own, None)), _members(self._obj)
        for variable, member in list(self._watched.items()):
            old, new = members.get(member.key) if member else self._obj, value_of(variable, scope)
            if new is old or new is None or (member and id(old) != member.identity):
                continue
            if member and member.key != variable[-1] and not _are_of_a_kind(old, new):
                continue
            if _hold_the_same(old, new):
                continue
            saved, current = Holdings(self._obj, _MOST_SEARCHED), Holdings(new, _MOST_SEARCHED)
            if new in saved or old in current:
                continue
            certain = (
                member is None
                and type(new) is type(old)
                and saved.is_complete
                and current.is_complete
                # Through another name, the loop may be keeping the old value up to date.
                and not any(value is old for value in scope.values())
            )
            how = "put into what steps saves" if member else "passed to steps"
            reason = f"has been rebound since it was {how}, so its old value is saved: {_REMEDY}"
            path = ".".join(variable)
            yield Notice(path, type_name(type(new)), reason, REBOUND_VARIABLE, certain)
            del self._watched[variable]


def _members(obj: Any) -> dict[Any, Any]:
    """By index, attribute or key."""
    if isinstance(obj, dict | list | tuple) and len(obj) > _MOST_MEMBERS:
        return {}
    if isinstance(obj, dict):
        return {key: value for key, value in dict.items(obj) if type(key) in SCALARS}
    if isinstance(obj, list | tuple):
        return dict(zip(getattr(type(obj), "_fields", range(len(obj))), obj, strict=True))
    return every_attribute(obj)


def _are_of_a_kind(old: object, new: object) -> bool:
    return type(old) is type(new) or (type(old) in SCALARS and type(new) in SCALARS)


def _hold_the_same(old: Any, new: Any) -> bool:
    """Whether saving one is as good as saving the other, as after `old[:] = new`."""
    if type(old) is not type(new):
        return False
    if type(old) in SCALARS or type(old) in (set, frozenset):
        return bool(old == new)
    if isinstance(old, np.ndarray):
        return np.may_share_memory(old, new) or np.array_equal(old, new)
    if (torch := sys.modules.get("torch")) and torch.is_tensor(old):
        return old.device == new.device and bool(old.equal(new))
    if isinstance(old, dict):
        old, new = [*old, *old.values()], [*new, *new.values()]
    elif not isinstance(old, list | tuple | deque):
        old, new = list(every_attribute(old).values()), list(every_attribute(new).values())
        if not old:
            return False
    return len(old) == len(new) and all(a is b for a, b in zip(old, new, strict=True))
