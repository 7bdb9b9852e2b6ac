"""What one module, class or function held at the baseline, and which of its names have changed."""

import sys
from collections.abc import Collection, Container
from types import FunctionType, ModuleType
from typing import Any

from registry import rng
from registry.type_names import module_of
from snapshot.core.holdings import SCALARS
from snapshot.program import assignments, owners
from snapshot.program.fingerprint import Fingerprint, fingerprint, is_code

_LIBRARY_DATA = ("builtins", "collections", "itertools", "numpy")
"""On a library's class, only values from these modules are looked into: not fields or schemas."""
_UNCHANGING = SCALARS | {FunctionType, type, ModuleType, property, classmethod, staticmethod}
_MISSING = object()


class Watch:
    """Keeps scalars and code themselves, and of all else only a fingerprint."""

    def __init__(self, owner: owners.Owner, skipped: Container[str] = ()) -> None:
        self.owner = owner
        self.fingerprints: dict[str, Fingerprint] = {}
        self.state: set[str] = set()
        """The names that are known to have changed. They stay state, and are not compared again."""
        self._ids: list[int] = []
        members = dict(owner.members())
        self.fixed: dict[str, Any] = {
            name: value for name, value in members.items() if name not in skipped
        }
        self.rebase([name for name, value in self.fixed.items() if type(value) not in _UNCHANGING])
        self._ids = list(map(id, members.values())) if not skipped else []

    def rebase(self, names: Collection[str]) -> None:
        """Take what these names hold now for their baseline."""
        members, self._ids = self.owner.members(), []
        for name in names:
            self.fixed.pop(name, None)
            self.fingerprints.pop(name, None)
            if (value := members.get(name, _MISSING)) is _MISSING:
                continue
            if self._can_change(name, value):
                self.fingerprints[name] = fingerprint(value)
            else:
                self.fixed[name] = value

    def is_untouched(self) -> bool:
        """A quick test for the many owners that hold only code and scalars."""
        if self.fingerprints or self.state:
            return False
        return list(map(id, list(self.owner.members().values()))) == self._ids

    def differing(self, skipped: Container[str] = ()) -> set[str]:
        """The names that are not as at the baseline, other than those that are state already."""
        members = self.owner.members()
        candidates: Collection[str] = list(self.fingerprints)
        if list(map(id, list(members.values()))) != self._ids:
            candidates = {*members, *self.fixed, *self.fingerprints}
        return {
            name
            for name in candidates
            if name not in self.state
            and name not in skipped
            and self.owner.may_hold_state(name)
            and self._differs(name, members.get(name, _MISSING))
        }

    def digest_of(self, name: str) -> bytes | None:
        """At the baseline, in a form that another process can compare with its own."""
        if name in self.fingerprints:
            return self.fingerprints[name].digest
        return fingerprint(self.fixed[name]).digest if name in self.fixed else None

    def assignments(self) -> assignments.Assignments:
        """By the functions that can reach these names most easily: those of the same module."""
        subject, module = self.owner.subject, self.owner.key.partition("@")[0].partition(":")[0]
        functions = list(
            owners.functions_in(subject.values() if self.owner.is_namespace else [subject])
        )
        spaces = {
            id(f.__globals__): f.__globals__
            for f in functions
            if f.__globals__.get("__name__") == module
        }
        for space in spaces.values() or [getattr(sys.modules.get(module), "__dict__", {})]:
            functions += owners.functions_in(space.values())
        return assignments.by_functions({function.__code__ for function in functions})

    def _can_change(self, name: str, value: Any) -> bool:
        if type(value) in _UNCHANGING or not self.owner.may_hold_state(name):
            return False
        if type(value) in (tuple, frozenset) and SCALARS.issuperset(map(type, value)):
            return False
        if is_code(value) or value is vars(sys).get(name, _MISSING):
            return False
        return self.owner.is_users or module_of(type(value)) in _LIBRARY_DATA or rng.is_rng(value)

    def _differs(self, name: str, value: object) -> bool:
        if name in self.fingerprints:
            return value is _MISSING or fingerprint(value) != self.fingerprints[name]
        if name not in self.fixed:
            return not is_code(value)  # A later `def` or `import`.
        before = self.fixed[name]
        # Ray replaces a class's methods by equal copies whenever the class comes by value.
        return value is not before and (
            value is _MISSING or fingerprint(value) != fingerprint(before)
        )
