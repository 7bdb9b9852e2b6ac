"""The calls to `after_restore` that a decoded graph is owed."""

import gc
import inspect
from collections.abc import Awaitable
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any

from snapshot.errors import RestoreError


class Hooks:
    """In the order in which the objects became whole, which puts members before their holders."""

    def __init__(self) -> None:
        self._owed: dict[int, Any] = {}
        self._searched: dict[int, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._owed)

    def add(self, obj: object) -> None:
        if hasattr(type(obj), "after_restore"):
            self._owed.pop(id(obj), None)
            self._owed[id(obj)] = obj

    def run(self) -> list[Awaitable[Any]]:
        """Call them all. Those that are async are returned, to be awaited."""
        owed, self._owed, self._searched = self._owed, {}, {}
        return list(filter(inspect.isawaitable, map(_call, owed.values())))

    def run_within(self, arguments: list[Any]) -> None:
        """Call early those that a factory's arguments reach: it expects them to be usable."""
        pending, reached = list(arguments) if self._owed else [], set()
        while pending:
            obj = pending.pop()
            if id(obj) in self._searched or issubclass(type(obj), type | FunctionType | ModuleType):
                continue
            self._searched[id(obj)] = obj
            if id(obj) in self._owed and not inspect.iscoroutinefunction(obj.after_restore):
                reached.add(id(obj))
            pending.extend(filter(gc.is_tracked, gc.get_referents(obj)))
        for key in [key for key in self._owed if key in reached] if reached else ():
            _call(self._owed.pop(key))


postponed: ContextVar[Hooks | None] = ContextVar("postponed", default=None)
"""Set while a stream is decoded."""


def _call(obj: Any) -> Any:
    try:
        return obj.after_restore()
    except Exception as error:
        raise RestoreError(
            f"{type(obj).__qualname__}.after_restore raised {type(error).__name__}: {error}"
        ) from error
