"""The dicts of globals that a graph holds as values. A pickler shows no sign of a plain dict."""

import builtins
import sys
from collections.abc import Container
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import FunctionType, ModuleType

from registry.module_dicts import is_module_dict
from snapshot.codec.code.names import MAIN
from snapshot.core.notices import COPIED_STATE
from snapshot.errors import Notice
from snapshot.ray_compat import worker_process

IN_A_MODULE = (ModuleSpec, SourceFileLoader)
"""A stream that has a module's dict has an instance of one of these."""


def is_of_exec(function: FunctionType) -> bool:
    """Whether its globals are a dict that the program may hold too, as after `exec(text, dict)`."""
    space = function.__globals__
    is_sent_by_ray = space.get("__name__") == MAIN and worker_process.is_worker()
    return not (is_sent_by_ray or is_module_dict(space))


def copied_modules(written: Container[int]) -> list[tuple[object, Notice]]:
    """The dicts of modules that a stream has, each with its notice. `exec` adds `builtins`."""
    reason = (
        "is the dict of the module {}, and a load makes a copy that no longer follows the module: "
        "hold the module itself, or call globals() each time"
    )
    modules = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
    return [
        (vars(each), Notice("", "dict", reason.format(each.__name__), COPIED_STATE))
        for each in dict.fromkeys(modules)
        if each is not builtins and id(vars(each)) in written
    ]
