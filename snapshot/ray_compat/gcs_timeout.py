"""Gives a deadline to Ray's calls to the Global Control Service, most of which have none."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from snapshot.core.deadline import TIMEOUT
from snapshot.errors import BusyError, SnapshotError
from snapshot.ray_compat import if_imported, this_worker

P = ParamSpec("P")
T = TypeVar("T")

_overdue: dict[threading.Thread, tuple[float, object]] = {}
"""The calls that were given up on, each with when it began and on which cluster."""


def bounded(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, but it raises `BusyError` after the timeout of the save or load in progress.

    Ray's call cannot be interrupted, so it has a thread, which ends when the service answers.
    Until then no further call is made.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if if_imported.is_forked_from_ray():
            raise SnapshotError(if_imported.FORKED)
        cluster = this_worker.connection_id()
        for earlier, (began, its_cluster) in list(_overdue.items()):
            if its_cluster is cluster:
                _join(earlier, began)
            _overdue.pop(earlier, None)
        outcome: dict[str, Any] = {}

        def run() -> None:
            try:
                outcome["value"] = function(*args, **kwargs)
            except BaseException as error:
                outcome["error"] = error

        thread = threading.Thread(target=run, name="snapshot-gcs", daemon=True)
        began = time.monotonic()
        thread.start()
        try:
            _join(thread, began)
        except BusyError:
            _overdue[thread] = began, cluster
            raise
        if "error" in outcome:
            raise outcome.pop("error")
        return outcome["value"]

    return call


def _join(thread: threading.Thread, began: float) -> None:
    timeout = TIMEOUT.get()
    thread.join(None if timeout is None else max(0.0, began + timeout - time.monotonic()))
    if thread.is_alive():
        raise BusyError(
            f"Ray's head node (its GCS) has not answered for {time.monotonic() - began:.1f} s: "
            "check that node, or raise timeout="
        )
