"""The numbers, text and paths that a run never changes. Today's values win at a resume."""

import argparse
import dataclasses
import re
import reprlib
import time
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from registry.attributes import every_attribute
from snapshot.codec.overwriting.keeping import is_only_attributes
from snapshot.core import paths
from snapshot.core.holdings import SCALARS
from snapshot.errors import Notice
from snapshot.program.fingerprint import is_code
from snapshot.program.watch import Watch

CHANGED_CONSTANT = "changed-constant"

_MOST_MEMBERS = 256
_MOST_TYPED = 16
_DEPTH = 4
_IMPORTED = time.monotonic()
_LONGEST_IMPORTS = 60


class _Scalar(NamedTuple):
    """A scalar or a copy of a short sequence of them, and where it is kept."""

    holder_path: str
    name: str
    value: Any


class Constants:
    """Follows the settings from the start of a run's first loop through all its resumes."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._today = _settings(_holders(variables))
        self._changed: set[str] = set()

    def record(self, variables: dict[str, Any]) -> dict[str, Any]:
        now = _settings(_holders(variables))
        for path, setting in self._today.items():
            if path not in now or not _is_same(now[path].value, setting.value):
                self._changed.add(path)
        return {
            "constants": sorted(self._today.keys() - self._changed),
            "changed": sorted(self._changed),
        }

    def put_back(self, variables: dict[str, Any], record: Mapping[str, Any]) -> list[Notice]:
        """Give freshly loaded variables today's settings. Reports each that differs."""
        holders = _holders(variables)
        saved, constants = _settings(holders), set(record["constants"])
        self._changed = set(record["changed"])
        notices = []
        for path, (holder_path, name, value) in list(self._today.items()):
            holder = holders.get(holder_path)
            is_new = (
                holder is not None and name not in _members(holder) and path not in self._changed
            )
            if path in constants and path in saved:
                if not (_is_same(saved[path].value, value) or _is_a_clock_reading(value)):
                    notices.append(_changed(path, saved[path].value, value))
                if not _is_scalar(value):
                    self._today[path] = saved[path]
                    continue
            elif not is_new:
                self._changed.add(path)
                continue
            if type(holder) is dict:
                holder[name] = value
            else:
                object.__setattr__(holder, name, value)
        return notices


class GlobalConstants:
    """The same for each settings object in the program state, such as a global `args`."""

    def __init__(self, watches: Iterable[Watch]) -> None:
        self._followed = {
            f"{watch.owner.key}:{name}": (watch, name, Constants({name: value}))
            for watch in watches
            for name in watch.fingerprints
            if _is_settings(value := watch.owner.members().get(name), _DEPTH) and _members(value)
        }

    def record(self) -> dict[str, Any]:
        records = {
            key: constants.record({name: watch.owner.members().get(name)})
            for key, (watch, name, constants) in self._followed.items()
            if name in watch.state
        }
        return {"globals": records} if records else {}

    def put_back(self, record: Mapping[str, Any]) -> list[Notice]:
        notices = []
        for key, (watch, name, constants) in self._followed.items():
            if saved := record.get("globals", {}).get(key):
                notices += constants.put_back({name: watch.owner.members().get(name)}, saved)
        return notices


def left_as_they_are(variables: dict[str, Any], record: Mapping[str, Any]) -> set[str]:
    """The constants, and the records of settings of which the run has changed none."""
    changed = {re.split(r"[.\[]", path)[0] for path in record["changed"]}
    records = {n for n, v in variables.items() if type(v) is not dict and _is_settings(v, _DEPTH)}
    return {*record["constants"], *(records - changed)}


def _holders(variables: dict[str, Any]) -> dict[str, Any]:
    """By path: the variables, and the settings objects among them or among their attributes."""
    holders: dict[str, Any] = {"": variables}
    seen = set()
    # Not a recursive closure: that is a cycle, and would keep the variables until a collection.
    pending = [(name, value, _DEPTH) for name, value in reversed(variables.items())]
    while pending:
        path, obj, depth = pending.pop()
        if depth and id(obj) not in seen and not _is_scalar(obj):
            is_settings = _is_settings(obj, depth)
            if is_settings:
                seen.add(id(obj))
                holders[path] = obj
            if is_settings or (depth == _DEPTH and _is_record(obj)):  # As for `self.config`.
                for name, member in reversed(list(_members(obj).items())):
                    if is_settings or type(member) is not dict or _is_named_as_settings(name):
                        pending.append((_path(path, obj, name), member, depth - 1))
    return holders


def _settings(holders: dict[str, Any]) -> dict[str, _Scalar]:
    return dict(_each_setting(holders))


def _each_setting(holders: dict[str, Any]) -> Iterator[tuple[str, _Scalar]]:
    for path, holder in holders.items():
        for name, value in _members(holder).items():
            if _is_scalar(value):
                yield _path(path, holder, name), _Scalar(path, name, value)
            elif _looks_typed(value):
                yield _path(path, holder, name), _Scalar(path, name, value[:])


def _path(at: str, holder: object, name: str) -> str:
    return (
        at + (paths.item(name) if type(holder) is dict else paths.attribute(name)) if at else name
    )


def _members(holder: Any) -> Mapping[str, Any]:
    return holder if type(holder) is dict else every_attribute(holder)


def _is_scalar(value: object) -> bool:
    return type(value) in SCALARS or issubclass(type(value), PurePath | Enum | np.number | np.bool_)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (
        type(one) is type(other) and (one == other or (one != one and other != other))
    )


def _changed(path: str, saved: object, today: object) -> Notice:
    outcome = (
        "and the new value is used, since the loop never changed it"
        if _is_scalar(today)
        else "but the saved one is used: to use the new one, exclude it"
    )
    reason = f"was {reprlib.repr(saved)} and is now {reprlib.repr(today)}, {outcome}"
    return Notice(path, "", reason, CHANGED_CONSTANT)


def _looks_typed(value: Any) -> bool:
    """A short list or tuple as a person writes one. It is restored, so an edit needs a warning."""
    return (
        type(value) in (list, tuple)
        and 0 < len(value) <= _MOST_TYPED
        and all(
            type(each) in SCALARS and (type(each) is not float or len(repr(each)) < 10)
            for each in value
        )
    )


def _is_a_clock_reading(value: Any) -> bool:
    """As in `start = time.time()`. A whole number is not taken for one, since it may be a seed."""
    if type(value) is not float or value.is_integer():
        return False
    age = time.monotonic() - _IMPORTED + _LONGEST_IMPORTS
    return any(0 <= now - value <= age for now in (time.time(), time.monotonic()))


def _is_record(obj: object) -> bool:
    return is_only_attributes(type(obj), (object, SimpleNamespace)) and not is_code(obj)


def _is_named_as_settings(name: str) -> bool:
    return any(
        word in name.lower() for word in ("arg", "cfg", "conf", "option", "param", "setting")
    )


def _is_settings(obj: Any, depth: int) -> bool:
    """A parser's result, or a small dict or record that holds nothing but plain data."""
    if isinstance(obj, argparse.Namespace):
        return True
    is_plain_record = type(obj) is SimpleNamespace or dataclasses.is_dataclass(obj)
    if type(obj) is not dict and not (
        _is_record(obj) and (is_plain_record or _is_named_as_settings(type(obj).__name__))
    ):
        return False
    members = _members(obj)
    return len(members) <= _MOST_MEMBERS and all(
        type(name) is str and _is_plain(value, depth - 1) for name, value in members.items()
    )


def _is_plain(value: Any, depth: int) -> bool:
    if _is_scalar(value) or is_code(value) or type(value).__name__ in ("device", "dtype"):
        return True
    if type(value) in (list, tuple):
        return (
            len(value) <= _MOST_MEMBERS
            and depth > 0
            and all(_is_plain(each, depth - 1) for each in value)
        )
    return depth > 0 and _is_settings(value, depth)
