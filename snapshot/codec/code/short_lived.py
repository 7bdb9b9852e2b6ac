"""Code that has a name now, which a resume will not find under it. It is saved by value."""

import weakref
from collections.abc import Mapping
from contextvars import ContextVar
from types import FunctionType
from typing import Any

loaded_by_value: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
"""By id. Other code may have the same name, and a resume may have assigned it to that name."""


class SetUpCode:
    """The functions and classes that a script had defined when its loop began."""

    def __init__(self, script: Mapping[str, Any]) -> None:
        self._script = script
        self._defined = {name: each for name, each in list(script.items()) if _is_defined(each)}

    def lacks(self, name: str, obj: object) -> bool:
        """Whether the loop has defined that name, or defined it again."""
        module, _, qualname = name.partition(":")
        if module != self._script.get("__name__"):
            return False
        first = qualname.partition(".")[0]
        now, before = self._script.get(first), self._defined.get(first)
        return _is_defined(now) and now is not before and obj is not before


of_this_loop: ContextVar[SetUpCode | None] = ContextVar("set_up_code", default=None)
"""Set during a loop's save."""


def is_gone_at_resume(name: str, obj: object) -> bool:
    if id(obj) in loaded_by_value:
        return True
    set_up = of_this_loop.get()
    return set_up is not None and set_up.lacks(name, obj)


def _is_defined(value: object) -> bool:
    return type(value) is FunctionType or issubclass(type(value), type)
