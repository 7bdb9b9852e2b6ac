"""Tells a baseline of each module as soon as it is imported, before the run can change it."""

import sys
import weakref
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from snapshot.program import users_code

listeners: "weakref.WeakSet[Any]" = weakref.WeakSet()
"""Each has `watch_module(module)`."""


class _ReportingLoader(SourceFileLoader):
    """Python's own loader, which then calls the listeners."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for listener in list(listeners):
            listener.watch_module(module)


class _ReportingFinder:
    """Leaves the search to the finders after it, and swaps the loader of plain source files."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not listeners or not users_code.is_watched(name) or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if type(spec.loader) is SourceFileLoader:
                    spec.loader = _ReportingLoader(spec.loader.name, spec.loader.path)
                return spec
        return None


_finder = _ReportingFinder()


def listen(listener: object) -> None:
    listeners.add(listener)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
