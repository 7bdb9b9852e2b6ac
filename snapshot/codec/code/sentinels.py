"""Names for a bare `object()`, which means nothing but its identity."""

import sys
from types import ModuleType

from snapshot.codec.code import worker_main
from snapshot.codec.code.names import MAIN
from snapshot.codec.code.resolve import Bindings
from snapshot.errors import RestoreError

_COPY = "@copy"
"""Ends the name of a global that came to a worker with a class's methods."""


def name_of(marker: object) -> str | None:
    """A global that is this object."""
    # The main script comes last: it may have imported the name from the module that made it.
    for name, module in sorted(sys.modules.copy().items(), key=lambda item: item[0] == MAIN):
        if type(module) is ModuleType and id(marker) in map(id, list(vars(module).values())):
            return next(f"{name}:{key}" for key, value in vars(module).items() if value is marker)
    for namespace in worker_main.namespaces():
        for key, value in list(namespace.items()):
            if value is marker:
                return f"{namespace['__name__']}:{key}{_COPY}"
    return None


def find(name: str | None, bindings: Bindings) -> object:
    """A new one, unless the name still stands for such an object."""
    found = worker_main.find_global(name.removesuffix(_COPY)) if name and _COPY in name else None
    if name and found is None:
        try:
            found = bindings.lookup(name.removesuffix(_COPY))
        except RestoreError:
            found = None
    return found if type(found) is object else object()
