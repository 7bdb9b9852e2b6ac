"""The `renames=` option of a load."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from snapshot.codec.code import names


@dataclass(frozen=True)
class Target:
    """What a name is renamed to: another name, or an object and a way into it."""

    name: str | None = None
    obj: Any = None
    within: str = ""

    def find(self) -> Any:
        return names.descend(self.obj, self.within) if self.name is None else names.find(self.name)


class Renames:
    """Maps the names in a snapshot to what the user says they are today."""

    def __init__(self, renames: Mapping[str, Any]) -> None:
        if not isinstance(renames, Mapping):
            raise TypeError(
                f'renames must be a dict like {{"old.module:Name": new}}, not {renames!r}'
            )
        for old, new in renames.items():
            if not isinstance(old, str) or not old:
                raise TypeError(f'the keys of renames are "module:Name" or "module", not {old!r}')
            if ":" in old and isinstance(new, str) and ":" not in new:
                raise ValueError(
                    f'{old} must be renamed to an object or "module:Name", not {new!r}'
                )
            if ":" not in old and not (
                isinstance(new, ModuleType) or (isinstance(new, str) and ":" not in new)
            ):
                raise ValueError(
                    f"{old!r} names a module, so it must be renamed to a module, not {new!r}; "
                    'a class or a function is written "module:Name"'
                )
        self._renames = renames

    def exact(self, name: str) -> Target | None:
        return self._target(name, "") if name in self._renames else None

    def apply(self, name: str) -> Target | None:
        """By the longest match: a class takes its members along, and a package its modules."""
        module, _, qualname = name.partition(":")
        for outer, within in _splits(qualname):
            if f"{module}:{outer}" in self._renames:
                return self._target(f"{module}:{outer}", within)
        for package, within in _splits(module):
            if package in self._renames:
                new = self._renames[package]
                moved = new if isinstance(new, str) else new.__name__
                return Target(f"{_dotted(moved, within)}:{qualname}")
        return None

    def _target(self, old: str, within: str) -> Target:
        new = self._renames[old]
        return Target(_dotted(new, within)) if isinstance(new, str) else Target(None, new, within)


def _splits(dotted: str) -> list[tuple[str, str]]:
    parts = dotted.split(".")
    return [(".".join(parts[:n]), ".".join(parts[n:])) for n in range(len(parts), 0, -1)]


def _dotted(outer: str, within: str) -> str:
    return f"{outer}.{within}" if within else outer
