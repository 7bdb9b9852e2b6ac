"""`config=`: the settings of a run, recorded with each save and compared at a resume."""

import argparse
import dataclasses
import enum
import os
import reprlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

from snapshot.errors import RestoreError, SnapshotWarning, tabulate
from snapshot.pipeline.source import LoadSource
from snapshot.storage import check_labels

Changes = dict[str, tuple[Any, Any]]
OnChange = str | Callable[[Any, Changes], object]

_REMEDY = (
    "Give it the saved values, or another store. To continue all the same, pass on_change= a "
    'function that applies the changes, or "keep"'
)


class Config:
    """Today's settings, flat: a nested one has a key such as `optimizer.lr`."""

    def __init__(self, config: object, on_change: OnChange) -> None:
        if not callable(on_change) and on_change not in ("error", "keep"):
            raise ValueError(f'on_change must be "error", "keep" or a function, not {on_change!r}')
        if config is None and on_change != "error":
            raise TypeError("on_change needs a config= to compare")
        self._on_change = on_change
        self._values = {} if config is None else dict(_flatten(config, ""))
        self.record: dict[str, Any] | None = None
        """What the run's snapshots are to hold."""
        if config is not None:
            plain = {key: _plain(value, key) for key, value in self._values.items()}
            self.record = check_labels(None, plain)[1]
        self.changes: Changes = {}
        self._saved: Mapping[str, Any] | None = None
        self._place = ""

    def compare(self, source: LoadSource) -> None:
        """Call before the load, so that a refusal starts no actor. A missing key counts as None."""
        saved = self._saved = source.catalog.loop.get("config")
        self._place = source.locator.path if source.locator else "the snapshot"
        if saved is None or (today := self.record) is None:
            self.changes = {}
            return
        self.changes = {
            key: (saved.get(key), self._values.get(key))
            for key in {**today, **saved}
            if not _is_same(saved.get(key), today.get(key))
        }
        if self.changes and self._on_change == "error":
            raise RestoreError(f"{self._report()}\n{_REMEDY}.")

    def apply(self, run: object) -> None:
        """Call after the load."""
        if self.changes and callable(self._on_change):
            self._on_change(run, dict(self.changes))
            return
        if self.changes:
            verdict = (
                "The run continues with its saved state, and the saved config stays on record."
            )
            warnings.warn(f"{self._report()}\n{verdict}", SnapshotWarning, stacklevel=4)
        if self._saved is not None and (self.changes or self.record is None):
            self.record = dict(self._saved)

    def explains(self, path: str) -> bool:
        """Whether a variable at this path, such as `args.lr`, is named like a changed key."""
        name = path.replace("']", "").replace("['", ".").rpartition(".")[2]
        return any(key.rpartition(".")[2] == name for key in self.changes)

    def _report(self) -> str:
        spell = reprlib.Repr()
        spell.maxstring = spell.maxother = spell.maxlong = 200
        spell.maxlist = spell.maxtuple = 50
        rows = (
            (key, f"was {spell.repr(old)}", f"is now {spell.repr(new)}")
            for key, (old, new) in self.changes.items()
        )
        return f"the config differs from that of {self._place}\n{tabulate(rows)}"


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, argparse.Namespace | SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    return value if isinstance(value, Mapping) else None


def _flatten(value: object, key: str) -> Iterator[tuple[str, Any]]:
    if (members := _members(value)) is None or (key and not members):
        yield key or "config", value
        return
    for name, member in members.items():
        yield from _flatten(member, f"{key}.{name}" if key else str(name))


def _plain(value: Any, key: str) -> Any:
    """Equal in any process for an equal setting."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, type | FunctionType):
        return f"{value.__module__}:{value.__qualname__}"
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, str | float):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 64 else str(value)
    if (members := _members(value)) is not None:
        return {str(name): _plain(each, f"{key}.{name}") for name, each in members.items()}
    if isinstance(value, set | frozenset):
        return sorted((_plain(each, key) for each in value), key=repr)
    if isinstance(value, Sequence) and not isinstance(value, bytes | range):
        return [_plain(each, key) for each in value]
    if " at 0x" in (text := repr(value)):
        raise TypeError(
            f"config has a {type(value).__name__} at {key}, which cannot be compared with that of "
            "another run: leave it out, or give its name instead"
        )
    return text  # Such as a torch.device or a date.


def _is_same(old: Any, new: Any) -> bool:
    return old == new or repr(old) == repr(new)  # NaN is unequal to itself.
