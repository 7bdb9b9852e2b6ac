"""The two kinds of rule: a recipe for what one factory returns, an adapter for a type."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from registry import index
from registry.declarations import check_version

BUILT_IN = "snapshot."
"""How the names of this distribution's own registrars begin."""

_FUNCTIONS = ("get_state", "set_state", "migrate", "rebuild", "allocate", "identity", "applies")


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule:
    """What recipes and adapters share: a key, and the functions for a versioned state."""

    registrar: str
    name: str
    module: str | None
    """The module whose import registers it; None for the main script and for run time."""
    get_state: Callable[[Any], Any] | None
    set_state: Callable[[Any, Any], object] | None
    version: int
    migrate: Callable[[Any, int], Any] | None

    def __post_init__(self) -> None:
        check_version(self.version)
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"a rule's name must be a string that is not empty, not {self.name!r}")
        for role in _FUNCTIONS:
            function = getattr(self, role, None)
            if function is not None and not callable(function):
                raise TypeError(f"{role} of {self.key} must be a function, not {function!r}")

    @property
    def key(self) -> str:
        """The name by which a snapshot refers to it."""
        return f"{self.registrar}:{self.name}"

    @property
    def built_in(self) -> bool:
        return self.registrar.startswith(BUILT_IN)

    def add_to(self, by_type: dict[type, Any]) -> None:
        """Enter it in a table of rules by type, if it covers one."""

    def mismatch(self, version: int) -> str | None:
        """Why a state of that version cannot be loaded, if it cannot."""
        if version > self.version:
            return f"saved at version {version}, but this code has the older version {self.version}"
        if version < self.version and self.migrate is None:
            return f"saved at version {version}, now {self.version}: give it migrate="
        return None

    def upgraded(self, state: Any, version: int) -> Any:
        """A state that was saved at `version`, in today's form."""
        if reason := self.mismatch(version):
            raise ValueError(f"{self.key}: {reason}")
        if version == self.version or self.migrate is None:
            return state
        migrated = self.migrate(state, version)
        if migrated is None and state is not None:
            raise TypeError(f"migrate of {self.key} returned None: it must return the new state")
        return migrated

    def __reduce__(self) -> tuple[Any, ...]:
        if self.module is not None:
            return index.require, (self.key, self.module)
        # The fields follow as state because they may lead back here: a recipe can call itself.
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return object.__new__, (type(self),), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if index.find(self.key) is None:
            index.add(self)

    def __deepcopy__(self, memo: object) -> "Rule":
        return self


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe(Rule):
    """The rule for what one factory returns."""

    factory: Callable[..., Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.get_state is None) != (self.set_state is None):
            raise TypeError(f"recipe {self.key} needs both get_state and set_state, or neither")


@dataclass(frozen=True, eq=False, kw_only=True)
class Adapter(Rule):
    """The rule for every instance of a type. `Registrar.adapter` describes its fields."""

    cls: type
    get_state: Callable[[Any], Any]
    rebuild: Callable[[Any], Any] | None
    allocate: Callable[[type], Any] | None
    identity: Callable[[Any], str] | None
    subclasses: bool
    pickles: bool
    applies: Callable[[type], bool] | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.get_state is None:
            raise TypeError(f"adapter {self.key} needs get_state")
        if self.rebuild is None and self.allocate is None:
            raise TypeError(f"adapter {self.key} needs rebuild, or allocate and set_state")
        if self.allocate is not None and self.set_state is None:
            raise TypeError(f"adapter {self.key} has allocate, and so needs set_state")

    def add_to(self, by_type: dict[type, Any]) -> None:
        by_type[self.cls] = self
