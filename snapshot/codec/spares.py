"""Objects that a load fills again instead of making new ones, because they own other processes."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

kinds: list[type] = []
"""The classes whose instances `copy_state` looks for in its target, and offers."""

_offered: ContextVar[tuple[object, ...]] = ContextVar("spares", default=())


def offer(objects: Iterable[object]) -> None:
    """Let `allocate` hand out these objects, until they are withdrawn."""
    _offered.set((*_offered.get(), *objects))


def withdraw(objects: Iterable[object]) -> list[Any]:
    """End the offer of these objects. Returns those that were not taken."""
    ids = set(map(id, objects))
    offered = _offered.get()
    _offered.set(tuple(spare for spare in offered if id(spare) not in ids))
    return [spare for spare in offered if id(spare) in ids]


def allocate(cls: Any) -> Any:
    """The first offered object of that class, or else an empty instance."""
    for spare in _offered.get():
        if type(spare) is cls:
            return withdraw([spare])[0]
    return cls.__new__(cls)
