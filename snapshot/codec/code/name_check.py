"""Lets the saving process check the names that an actor gives to the main script's code.

A worker has copies of that code and cannot look them up. It goes by `__qualname__`, which a
wrapper borrows, a decorator takes away, and Ray cuts short.
"""

from collections.abc import Iterable
from typing import NamedTuple

from snapshot.codec.code import names, short_lived
from snapshot.codec.code.identity import wrapper_layers
from snapshot.ray_compat import by_value_classes, if_imported


class NameClaim(NamedTuple):
    """That `name` stands for a certain class, or for something with these layers."""

    name: str
    class_id: str | None = None
    layers: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, obj: object) -> "NameClaim":
        if isinstance(obj, type):
            return cls(name, class_id=by_value_classes.id_of(obj))
        return cls(name, layers=wrapper_layers(obj))

    def holds(self) -> bool:
        try:
            found = names.as_written(names.find(self.name))
        except AttributeError:
            return False
        if short_lived.is_gone_at_resume(self.name, found):
            return False
        if self.layers:
            # The adapter for a `RemoteFunction` saves its function, and takes either back.
            return self.layers == wrapper_layers(if_imported.function_of(found))
        sent = by_value_classes.with_id(self.class_id) if self.class_id else None
        is_meant = sent is None or sent is found or names.label_of(sent) == self.name
        return is_meant and isinstance(found, type)


def refuted(claims: Iterable[NameClaim]) -> frozenset[NameClaim]:
    return frozenset(claim for claim in claims if not claim.holds())
