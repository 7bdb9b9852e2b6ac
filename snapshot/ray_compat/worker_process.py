"""Tells a Ray worker from a driver. Importing this does not import Ray."""

import sys

from snapshot.ray_compat import by_value_classes


def is_worker() -> bool:
    script = getattr(sys.modules["__main__"], "__file__", None) or ""
    return script.endswith("/workers/default_worker.py")


def received_classes() -> list[type]:
    """In a worker, those that came by value, oldest first: an actor's own class leads."""
    return by_value_classes.tracked() if is_worker() else []
