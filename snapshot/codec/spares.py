"""Live objects that a decode overwrites in place of making new ones, as that would cost more."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from registry import index
from registry.rules import Rule

Fits = Callable[[object, Rule, tuple[Any, ...], dict[str, Any]], bool]
"""Whether a spare can stand for what a rule would make. A recipe's arguments follow the rule."""

costly_types: list[type] = []
"""The classes whose instances `copy_state` looks for in its target, to use as spares."""


def _has_that_adapter(spare: object, rule: Rule, *arguments: object) -> bool:
    return index.adapter_for(type(spare)) is rule


class Spares:
    """The `reuse=` of one decode. Each is taken once at most; `unused` has the rest."""

    def __init__(self, objects: Iterable[object] = (), fits: Fits = _has_that_adapter) -> None:
        self.unused = list(objects)
        self._fits = fits

    def take(self, rule: Rule, cls: type | None = None, args: Any = (), kwargs: Any = None) -> Any:
        """The first that fits, and is of exactly that class if one is given. Else None."""
        for position, spare in enumerate(self.unused):
            if cls in (None, type(spare)) and self._fits(spare, rule, args, kwargs or {}):
                return self.unused.pop(position)
        return None

    def withdraw(self, objects: Iterable[object]) -> list[Any]:
        """End the offer of these objects. Returns those that were not taken."""
        ids = set(map(id, objects))
        withdrawn = [spare for spare in self.unused if id(spare) in ids]
        self.unused = [spare for spare in self.unused if id(spare) not in ids]
        return withdrawn


current: ContextVar[Spares | None] = ContextVar("spares", default=None)
"""Those of the decode under way, to which an adapter may add."""
