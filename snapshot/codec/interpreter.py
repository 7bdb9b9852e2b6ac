"""Spares a save or a load the garbage collector's passes."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Both make objects by the million and keep them all, so each pass would find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


# Python 3.11 counts recursion in C against the limit that users set, so with a high limit a deep
# graph overflows the stack and kills the process. Later versions guard their C stack themselves.
_SAFE_LIMIT = 4000

_lock = threading.Lock()
_users_limits: list[int] = []


@contextmanager
def bounded_recursion() -> Iterator[None]:
    """The limit is the whole interpreter's, so the last thread to leave puts it back."""
    if sys.version_info >= (3, 12) or (
        sys.getrecursionlimit() <= _SAFE_LIMIT and not _users_limits
    ):
        yield
        return
    with _lock:
        _users_limits.append(_users_limits[0] if _users_limits else sys.getrecursionlimit())
        sys.setrecursionlimit(min(_users_limits[0], _depth() + _SAFE_LIMIT))
    try:
        yield
    finally:
        with _lock:
            limit = _users_limits.pop()
            if not _users_limits:
                sys.setrecursionlimit(limit)


def _depth() -> int:
    """Of the deepest thread, which must not find itself beyond the limit."""
    deepest = 0
    for top in sys._current_frames().values():
        frame, depth = top.f_back, 1
        while frame is not None:
            frame, depth = frame.f_back, depth + 1
        deepest = max(deepest, depth)
    return deepest
