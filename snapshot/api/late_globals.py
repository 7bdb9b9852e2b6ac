"""`unsaved-state`: a global that is made after `load_or` is no program state, and has changed."""

import itertools
from collections import deque
from collections.abc import Collection
from typing import Any

from registry.rng import is_rng
from snapshot.core.holdings import Holdings
from snapshot.core.notices import UNSAVED_STATE
from snapshot.core.program_names import ProgramName
from snapshot.errors import Notice
from snapshot.program import exclusions, owners
from snapshot.program.fingerprint import fingerprint

_MOST_SEARCHED = 50_000
_REASON = (
    "is made after load_or and the loop changes it, so it starts again at a resume: make it above "
    "load_or, or move it into the saved object"
)


class LateGlobals:
    """Generators and counters, and the containers that a function uses. Others are often logs."""

    def __init__(self, namespace: dict[str, Any], names: Collection[str]) -> None:
        self._namespace = namespace
        functions = owners.functions_in(namespace.values() if names else ())
        used = {
            name
            for each in functions
            if each.__globals__ is namespace
            for name in each.__code__.co_names
        }
        self._marks = {
            name: mark
            for name in sorted(names)
            if (mark := _mark(namespace.get(name))) is not None
            and (name in used or type(mark) is not int)
            and not exclusions.is_excluded(
                ProgramName(namespace.get("__name__", ""), name), exclusions.patterns
            )
        }

    def notices(self, saved: object) -> list[Notice]:
        changed = [
            name for name, mark in self._marks.items() if _mark(self._namespace.get(name)) != mark
        ]
        if not changed:
            return []
        held = Holdings(saved, _MOST_SEARCHED)
        for name in changed:
            del self._marks[name]
        lost = [name for name in changed if self._namespace.get(name) not in held]
        return [Notice(name, "", _REASON, UNSAVED_STATE) for name in lost if held.is_complete]


def _mark(value: Any) -> object:
    """What shows a change cheaply, or None."""
    if type(value) is itertools.count or is_rng(value):
        return fingerprint(value)
    return len(value) if isinstance(value, list | dict | set | deque) else None
