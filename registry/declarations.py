"""What a class declares about its own state: its transient attributes and its version."""

from collections.abc import Iterable
from dataclasses import dataclass

# Kept on the class, as plain data, so that it survives when Ray sends the class by value.
_ATTRIBUTE = "__snapshot__"


@dataclass(frozen=True)
class Declaration:
    """The attributes of a class that are not saved, and the version of those that are."""

    transient: frozenset[str] = frozenset()
    version: int = 1


def check_version(version: object) -> None:
    if type(version) is not int:
        raise TypeError(f"version must be an int, not {version!r}")
    if version < 1:
        raise ValueError(f"version must be 1 or more, not {version}")


def declare(cls: type, transient: Iterable[str] = (), version: int | None = 1) -> None:
    """Record the attributes of `cls` that are not saved, and the version of those that are."""
    if not isinstance(cls, type):
        raise TypeError(f"expected a class, not {cls!r}; give transient= and version= by keyword")
    names = (transient,) if isinstance(transient, str) else tuple(transient)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"transient must list the names of attributes, not {names!r}")
    version = 1 if version is None else version
    check_version(version)
    setattr(cls, _ATTRIBUTE, (tuple(_mangled(cls, name) for name in names), version))


def is_declared(cls: type) -> bool:
    return hasattr(cls, _ATTRIBUTE)


def declaration_of(cls: type) -> Declaration:
    """The transient attributes of `cls` and all its bases, and the highest of their versions."""
    own = [vars(base)[_ATTRIBUTE] for base in cls.__mro__ if _ATTRIBUTE in vars(base)]
    return Declaration(
        frozenset(name for names, _ in own for name in names),
        max((version for _, version in own), default=1),
    )


def _mangled(cls: type, name: str) -> str:
    private = name.startswith("__") and not name.endswith("__")
    return f"_{cls.__name__.lstrip('_')}{name}" if private else name


def version_mismatch(cls: type, version: int) -> str | None:
    """Why a state of that version cannot be loaded into `cls`, if it cannot."""
    today = declaration_of(cls).version
    if version > today:
        return f"saved at version {version}, but this code has the older version {today}"
    if version < today and not hasattr(cls, "migrate_state"):
        return f"saved at version {version}, now {today}: add migrate_state(state, version)"
    return None
