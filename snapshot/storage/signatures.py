"""The block hashes that this process remembers of each store's chunks, so as to write patches."""

import os
import threading

from snapshot import _native
from snapshot.storage.backends.base import Backend

_REMEMBERED_STORES = 4

_lock = threading.Lock()
_by_store: dict[Backend, tuple[int, _native.Signatures]] = {}
"""For the stores last written to, oldest first: the id of that write's base, and the hashes."""


def of_store(backend: Backend, base: int) -> _native.Signatures:
    """They are only hints: a patch is made against a chunk that the base snapshot lists."""
    with _lock:
        earlier, signatures = _by_store.pop(backend, (base, _native.Signatures()))
        _by_store[backend] = base, signatures
        for oldest in list(_by_store)[:-_REMEMBERED_STORES]:
            del _by_store[oldest]
    if earlier != base:
        signatures.age()
    return signatures


def _after_fork() -> None:
    """A thread that the child lacks may have held either lock."""
    global _lock
    _lock = threading.Lock()
    _by_store.clear()


os.register_at_fork(after_in_child=_after_fork)
