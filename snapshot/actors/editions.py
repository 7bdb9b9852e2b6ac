"""Tells apart the classes that one function makes under one name, from process to process."""

import hashlib
from dataclasses import dataclass
from types import FunctionType
from typing import Self

from snapshot.actors import internals
from snapshot.codec import carried
from snapshot.codec.outlines import outline


@dataclass(frozen=True)
class Edition:
    class_id: str | None
    values: bytes
    """A digest of its public attributes, and of its methods' defaults and closures."""

    @classmethod
    def of(cls, subject: object) -> Self:
        written = internals.user_class(subject)
        members = sorted(vars(written).items())
        own = [(n, m) for n, m in members if type(m) is FunctionType or not n.startswith("_")]
        values = repr(outline(own, lambda other: type(other).__name__))
        return cls(carried.id_of(written), hashlib.sha256(values.encode()).digest())

    def is_like(self, other: Self) -> bool:
        return self.class_id == other.class_id or self.values == other.values
