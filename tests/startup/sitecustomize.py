"""Runs first in every process that the tests start, most of which do little but start and end."""

import atexit
import gc
import os
import sys
from importlib.machinery import PathFinder

gc.set_threshold(50_000)


class LeanRay:
    """Keeps Ray from starting its autoscaler and its API server, which no test talks to."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name != "ray._private.node":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def exec_module(module):
            execute(module)
            module.Node.start_monitor = module.Node.start_api_server = lambda *_, **__: None

        spec.loader.exec_module = exec_module
        return spec


def skip_the_last_collection():
    """It takes Python up to a second. Without it, though, triton prints pages about leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


# The docs and the demo set this, to start and end as they do for a user.
if "TESTS_AS_A_USER" not in os.environ:
    sys.meta_path.insert(0, LeanRay)
    atexit.register(skip_the_last_collection)
