"""`new-attribute`: today's `__init__` sets an attribute that a saved instance lacks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import MemberDescriptorType
from typing import Any, Self

from snapshot.codec.code.init_attributes import always_set
from snapshot.codec.context import DecodeContext
from snapshot.codec.load_paths import LoadPaths
from snapshot.core import paths
from snapshot.core.notices import NEW_ATTRIBUTE
from snapshot.errors import Notice
from snapshot.stream_format.header import IN_PLACE

_MOST = 1000


@dataclass(frozen=True)
class NewAttributes:
    """The instances whose `__init__` sets more today than it did at the save."""

    _suspects: Sequence[tuple[int, object, set[str]]] = ()
    """Each with its number in the unpickler's memo, and the names that are new."""
    _locate: Callable[[list[int]], list[str]] | None = None

    @classmethod
    def of(cls, context: DecodeContext, load: LoadPaths) -> Self:
        """Where no class has changed, no instance is looked at."""
        added: dict[int, set[str]] = {}
        for name, then in context.header.attributes.items():
            with suppress(Exception):
                today = type(context.into) if name == IN_PLACE else context.bindings.lookup(name)
                if names := set(always_set(today)).difference(then):
                    added[id(today)] = names
        if not added:
            return cls()
        made = ((number, obj, added.get(id(type(obj)))) for number, obj in load.made().items())
        return cls([(number, obj, names) for number, obj, names in made if names], load.locator())

    def notices(self) -> list[Notice]:
        """For a finished graph, in which hooks have had their chance to set them."""
        lacking = [
            (number, type(obj), name)
            for number, obj, names in self._suspects
            for name in sorted(names)
            if _lacks(obj, name)
        ][:_MOST]
        if not lacking or self._locate is None:
            return []
        places = self._locate([number for number, _, _ in lacking])
        return [
            Notice(paths.join(place, name), "", _reason(cls, name), NEW_ATTRIBUTE)
            for place, (_, cls, name) in zip(places, lacking, strict=True)
        ]


def _reason(cls: type, name: str) -> str:
    return (
        f"is missing, since {cls.__name__}.__init__ did not set {name!r} at the save and a resume "
        "does not run it: give the class a default, or set it in migrate_state or after_restore"
    )


def _lacks(obj: Any, name: str) -> bool:
    for base in type(obj).__mro__:
        if name in vars(base) and not isinstance(vars(base)[name], MemberDescriptorType):
            return False  # A default or a property, which is not to be run.
    with suppress(Exception):
        return not hasattr(obj, name)
    return False
