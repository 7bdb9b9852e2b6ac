"""`clone`: an independent copy that touches no disk."""

from typing import Any, TypeVar

from snapshot.api import load, save
from snapshot.pipeline.source import LoadOptions

T = TypeVar("T")


def clone(obj: T, **options: Any) -> T:
    """An independent copy of `obj`, with a new actor for each one that it reaches.

    The options are those of `load`. The caller's global generators are left alone.
    """
    timeout = LoadOptions.of(options).timeout
    return load.restore(save.capture_in_memory(obj, timeout), **options)
