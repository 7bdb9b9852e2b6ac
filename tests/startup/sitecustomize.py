"""Runs first in every process that the tests start, most of which do little but start and end."""

import atexit
import gc
import os
import sys
from importlib.machinery import PathFinder

gc.set_threshold(50_000)


def start_less(node):
    """No test talks to Ray's autoscaler or its API server."""
    node.Node.start_monitor = node.Node.start_api_server = lambda *_, **__: None


def relay_to_stderr(worker):
    """A thread of Ray prints the cluster's notices at any moment, and tests parse stdout."""
    relay = worker.print_worker_logs
    worker.print_worker_logs = lambda batch, _, *more: relay(batch, sys.stderr, *more)


CHANGES = {"ray._private.worker": relay_to_stderr}


class AdjustRay:
    """Changes modules of Ray as they are imported."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name not in CHANGES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def exec_module(module):
            execute(module)
            CHANGES[name](module)

        spec.loader.exec_module = exec_module
        return spec


def skip_the_last_collection():
    """It takes Python up to a second. Without it, though, triton prints pages about leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


sys.meta_path.insert(0, AdjustRay)
# The docs and the demo set this, to start and end as they do for a user.
if "TESTS_AS_A_USER" not in os.environ:
    CHANGES["ray._private.node"] = start_less
    atexit.register(skip_the_last_collection)
