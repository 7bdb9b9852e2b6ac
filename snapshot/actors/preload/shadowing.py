"""Finds the user's own copies of installed libraries, which a fork server would not import.

Ray puts the script's folder on a worker's path only after the worker has started.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec

import ray

from snapshot.program.process import PRELOADABLE

_PRINT_PATH = "import json, sys; print(json.dumps(sys.path))"
_SECONDS = 60
_CHECKED_BY_THE_SERVER = {"snapshot", "registry"}


def shadowed() -> list[str]:
    """The packages that this process finds in another place than a new Python would."""
    command = [sys.executable, "-P", "-c", _PRINT_PATH]
    printed = subprocess.check_output(command, text=True, timeout=_SECONDS)
    plain_path = json.loads(printed.splitlines()[-1])
    names = {name.partition(".")[0] for name in (*PRELOADABLE, *list(sys.modules))}
    names -= {*sys.stdlib_module_names, *_CHECKED_BY_THE_SERVER, "__main__"}
    return sorted(name for name in names if _differs(name, plain_path))


def _differs(name: str, plain_path: list[str]) -> bool:
    with suppress(ImportError, ValueError):  # A module that was made by hand has no spec.
        installed = PathFinder.find_spec(name, plain_path)
        own = installed and find_spec(name)
        if installed and own and installed.origin and own.origin and own.has_location:
            # Ray brings copies of a few libraries, and the server imports Ray first.
            is_rays = own.origin.startswith(os.path.dirname(ray.__file__) + os.sep)
            return not is_rays and os.path.realpath(own.origin) != os.path.realpath(
                installed.origin
            )
    return False
