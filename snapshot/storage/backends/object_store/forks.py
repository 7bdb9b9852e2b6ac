"""Refuses a request that would hang for ever because this process was forked.

obstore starts one set of threads for a process, at its first request. A forked child has none of
them, and cannot start them again.
"""

import errno
import os
from concurrent.futures import Future, wait

import obstore
from obstore.store import MemoryStore

from snapshot.storage.backends.base import in_thread

_ANSWER_SECONDS = 5

_trial: tuple[int, Future[object]] | None = None
"""The process that first came here, and a request that only obstore's threads can finish."""


def check_not_forked(url: str) -> None:
    """The trial finds a parent that used obstore by itself, and not through this package."""
    global _trial
    if _trial is None:
        _trial = os.getpid(), in_thread(_upload_to_memory)
    pid, trial = _trial
    if pid != os.getpid() or not (trial.done() or wait([trial], _ANSWER_SECONDS).done):
        reason = (
            "This process was forked after its parent had used an object store, and obstore does "
            "not work in such a child: start it with multiprocessing.get_context('spawn')"
        )
        raise OSError(errno.EDEADLK, reason, url)


def _upload_to_memory() -> object:
    return obstore.put(MemoryStore(), "trial", b"x", use_multipart=True)
