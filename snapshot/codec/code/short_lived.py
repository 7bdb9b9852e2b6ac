"""Code that has a name now, which a resume will not find under it. It is saved by value."""

import os
import sys
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any

Namespace = Mapping[str, Any]

_FILE_CLOCK_LAG = 0.05

loaded_by_value: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
"""By id. Other code may have the same name, and a resume may have assigned it to that name."""


class SetUpCode:
    """The functions and classes that the user's modules had defined when a loop began."""

    def __init__(self, script: Namespace, is_users: Callable[[Namespace], bool]) -> None:
        self._script, self._is_users, self._began = script, is_users, time.time()
        modules = (vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType)
        self._defined = {
            space.get("__name__"): {k: v for k, v in list(space.items()) if _is_defined(v)}
            for space in (*filter(is_users, modules), script)
        }

    def lacks(self, name: str, obj: object) -> bool:
        """Whether the loop has defined that name, or defined it again.

        Outside the loop's own module a class keeps its name, since a library may create it there.
        """
        module, _, qualname = name.partition(":")
        is_script = module == self._script.get("__name__")
        if not (is_script or type(obj) is FunctionType):
            return False
        space = self._script if is_script else getattr(sys.modules.get(module), "__dict__", {})
        now = space.get(first := qualname.partition(".")[0])
        if not (_is_defined(now) if is_script else type(now) is FunctionType):
            return False
        if module in self._defined:
            before = self._defined[module].get(first)
            return now is not before and obj is not before
        return self._is_users(space) and (now is not obj or self._is_generated(space))

    def _is_generated(self, space: Namespace) -> bool:
        """Whether a module that the loop has imported was written since the loop began."""
        with suppress(KeyError, OSError):
            return os.path.getmtime(space["__file__"]) > self._began - _FILE_CLOCK_LAG
        return False


of_this_loop: ContextVar[SetUpCode | None] = ContextVar("set_up_code", default=None)
"""Set during a loop's save."""


def is_gone_at_resume(name: str, obj: object) -> bool:
    if id(obj) in loaded_by_value:
        return True
    set_up = of_this_loop.get()
    return set_up is not None and set_up.lacks(name, obj)


def _is_defined(value: object) -> bool:
    return type(value) is FunctionType or issubclass(type(value), type)
