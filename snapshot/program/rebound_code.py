"""The variables of `range` in which the loop has put another function or class."""

import importlib
import sys
from collections.abc import Mapping
from contextlib import suppress
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

from snapshot.codec.code import names
from snapshot.core.notices import UNSAVED_STATE
from snapshot.errors import Notice
from snapshot.program.fingerprint import is_code


class ReboundCode:
    """Code is left alone, but which code a variable holds is state once the loop has changed it."""

    def __init__(self, frame: FrameType, code: Mapping[str, Any]) -> None:
        self._frame, self._at_start = frame, code
        self.aliases: dict[str, str] = {}
        """From a variable to the one whose first value it holds now."""
        self.values: dict[str, Any] = {}
        """Those that are saved with the other variables."""
        self.imports: dict[str, str] = {}
        """From a variable to the name of its module, which only a resume imports."""
        self.notices: list[Notice] = []

    def update(self, now: Mapping[str, Any], data: frozenset[str]) -> None:
        """`data` are the variables that held no code when the loop began."""
        self.aliases, self.values, self.imports, self.notices = {}, {}, {}, []
        first_holders = {id(value): name for name, value in self._at_start.items()}
        for name, value in now.items():
            if not is_code(value) or value is self._at_start.get(name):
                continue
            if id(value) in first_holders:
                self.aliases[name] = first_holders[id(value)]
            elif isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
                self.imports[name] = value.__name__
            elif self._can_be_saved(value):
                self.values[name] = value
            elif name in data or name in self._at_start:
                reason = (
                    "holds code that the loop has defined, and goes back to its first value at a "
                    "resume: define that code above the loop"
                )
                self.notices.append(Notice(name, "", reason, UNSAVED_STATE))

    def record(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        rebound = [name for name in variables if name in self._at_start or name in self.values]
        return {"aliases": self.aliases, "imports": self.imports, "rebound": rebound}

    def restored(self, variables: Mapping[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
        aliases = record.get("aliases", {}).items()
        found = {name: self._at_start[first] for name, first in aliases if first in self._at_start}
        for name, module in record.get("imports", {}).items():
            with suppress(ImportError):  # Today's loop may do without it.
                found[name] = importlib.import_module(module)
        return found | {name: variables[name] for name in record.get("rebound", ())}

    def _can_be_saved(self, value: Any) -> bool:
        """What this frame defines has no name yet at a resume, and may share its variables."""
        own = self._frame.f_code
        if type(value).__name__ == "PjitFunction":
            return not is_code(value.__wrapped__) or self._can_be_saved(value.__wrapped__)
        if type(value) is FunctionType:
            is_own = any(each is value.__code__ for each in own.co_consts)
            return not is_own or (value.__name__ == "<lambda>" and not value.__closure__)
        if isinstance(value, type):
            return value.__module__ not in (names.MAIN, self._frame.f_globals.get("__name__"))
        return type(value) is BuiltinFunctionType
