"""What a process has put in Ray's registry of environments, which lasts only as long as a job."""

from collections.abc import Iterable
from typing import Any

from snapshot.ray_compat import tune_registry
from snapshot.stream_format.header import PYTHON

_MOST_BYTES = 1 << 20
"""Each manifest holds the entries in full."""


def capture() -> list[list[Any]]:
    """For each its category, name, Python and pickle. The last is `None` if it cannot be kept."""
    return [
        [category, name, PYTHON, data if data and _can_keep(data) else None]
        for category, name, data in tune_registry.own_entries()
    ]


def _can_keep(data: bytes) -> bool:
    return len(data) <= _MOST_BYTES and not tune_registry.holds_address(data)


def restore(entries: Iterable[list[Any]]) -> list[str]:
    """Register those that today's code has not. Says which could not be, and why."""
    failures = []
    for category, name, python, data in entries:
        try:
            if not tune_registry.adopt(category, name):
                _check(python, data)
                tune_registry.add(category, name, data)
        except Exception as error:
            failures.append(f"the registered {category} {name!r} ({error})")
    return failures


def _check(python: str, data: bytes | None) -> None:
    from snapshot.ray_compat import pickling  # Late, since it imports Ray.

    if data is None:
        raise ValueError("it held an actor, a ref or over 1 MiB, or the save ran in a forked child")
    if python != PYTHON:
        raise ValueError(f"it was saved by {python}")
    pickling.loads_keeping_classes(data)
