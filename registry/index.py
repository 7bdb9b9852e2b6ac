"""The rules that this process knows, by key and by type."""

from __future__ import annotations

import importlib
import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from registry.rules import Adapter, Rule

ENTRY_POINTS = "snapshot.adapters"
"""Other packages list `library = "module.with.its.adapters"` in this group."""

_rules: dict[str, Rule] = {}
# Apart, so that a user's adapter wins even over a built-in one that wakes after it.
_user_adapters: dict[type, Adapter] = {}
_built_in_adapters: dict[type, Adapter] = {}

_libraries: dict[str, str] = {}
"""For each module of adapters, the library whose import wakes it."""
_awake: set[str] = set()
_entry_points_read = threading.Event()


def add(rule: Rule) -> None:
    _rules[rule.key] = rule
    rule.add_to(_built_in_adapters if rule.built_in else _user_adapters)


def find(key: str) -> Rule | None:
    return _rules.get(key)


def require(key: str, module: str | None) -> Rule:
    """The rule with that key, importing `module` if it is not registered yet."""
    if key not in _rules:
        if module is not None:
            importlib.import_module(module)
        wake()
    if key not in _rules:
        raise LookupError(f"no recipe or adapter is registered as {key}")
    return _rules[key]


def module_to_import(rule: Rule) -> str | None:
    """What makes `require` find the rule. For adapters that wake, that is their library."""
    return rule.module and _libraries.get(rule.module, rule.module)


def adapter_for(cls: type) -> Adapter | None:
    """The adapter of `cls`, or else of its nearest base that covers subclasses."""
    for base in cls.__mro__:
        for adapters in (_user_adapters, _built_in_adapters):
            adapter = adapters.get(base)
            if adapter is None or not (base is cls or adapter.subclasses):
                continue
            if adapter.applies is None or adapter.applies(cls):
                return adapter
    return None


def user_adapters() -> list[Adapter]:
    """All adapters but the built-in ones. Unpickling one registers it where it is missing."""
    return list(_user_adapters.values())


def wake_with(library: str, module: str) -> None:
    """Have `wake` import `module` once `library` has been imported by someone else."""
    _libraries[module] = library


def wake() -> None:
    """Import the adapters of every library that is in use."""
    if not _entry_points_read.is_set():
        # Imported late: it takes longer than all the rest of this package.
        from importlib.metadata import entry_points

        for point in entry_points(group=ENTRY_POINTS):
            wake_with(point.name, point.module)
        _entry_points_read.set()
    for module, library in list(_libraries.items()):
        if module not in _awake and library in sys.modules:
            importlib.import_module(module)
            _awake.add(module)
