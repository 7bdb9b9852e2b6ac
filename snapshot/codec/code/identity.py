"""What a function is made of, to compare two that came from one `def`."""

import hashlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Self

from snapshot.codec.code import worker_main
from snapshot.ray_compat import (
    actor_classes,
)

_ATOMS = (type(None), bool, int, float, str, bytes)
_DEPTH = 12
_MOST_ITEMS = 256


def outline(obj: Any, opaque: Callable[[Any], Hashable], path: tuple[int, ...] = ()) -> Hashable:
    """Follows defaults, closures and small containers. `opaque` speaks for all else."""
    if type(obj) in _ATOMS:
        return repr(obj)
    if id(obj) in path or len(path) > _DEPTH:
        return ...
    if type(obj) is FunctionType:
        parts = [obj.__qualname__, obj.__code__, obj.__defaults__, obj.__kwdefaults__]
        for cell in obj.__closure__ or ():
            with suppress(ValueError):  # The variable has not been assigned yet.
                parts.append(cell.cell_contents)
    elif type(obj) in (tuple, list, dict) and len(obj) <= _MOST_ITEMS:
        parts = list(obj.items() if type(obj) is dict else obj)
    else:
        return opaque(obj)
    return tuple(outline(part, opaque, (*path, id(obj))) for part in parts)


@dataclass(frozen=True)
class Edition:
    class_id: str | None
    values: bytes
    """A digest of its public attributes, and of its methods' defaults and closures."""

    @classmethod
    def of(cls, subject: object) -> Self:
        written = actor_classes.user_class(subject)
        members = sorted(vars(written).items())
        own = [(n, m) for n, m in members if type(m) is FunctionType or not n.startswith("_")]
        values = repr(outline(own, lambda other: type(other).__name__))
        return cls(worker_main.id_of(written), hashlib.sha256(values.encode()).digest())

    def is_like(self, other: Self) -> bool:
        return self.class_id == other.class_id or self.values == other.values
