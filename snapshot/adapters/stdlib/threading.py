"""Locks, events and queues of threads. They are made anew, and nobody waits on them."""

import copy
import gc
import queue
import sys
import threading
from typing import Any

from registry import Refusal, Registrar
from snapshot.adapters.support.reinit import HELD, adapt_by_reinit

registrar = Registrar("snapshot.threading")

_PATIENCE = 0.05
"""Seconds to wait for a lock that another thread holds in passing."""


def _check_free(lock: Any) -> None:
    # A re-entrant lock would let the thread that holds it take it once more.
    mine = hasattr(lock, "_is_owned") and lock._is_owned()
    if mine or not lock.acquire(timeout=_PATIENCE):
        raise Refusal(HELD)
    lock.release()


def _condition_state(condition: Any) -> dict[str, Any]:
    _check_free(condition._lock)
    return {"_lock": condition._lock}


def _check_permits(semaphore: Any) -> None:
    if semaphore._value < getattr(semaphore, "_initial_value", 0):
        raise Refusal(HELD)


def _queue_contents(items: Any) -> dict[str, Any]:
    with items.mutex:
        contents = {"queue": copy.copy(items.queue)} if hasattr(items, "queue") else {}
        return contents | {"unfinished_tasks": items.unfinished_tasks}


def _simple_queue_state(items: Any) -> list[Any]:
    # It has no way to look without taking, and taking could reorder it under another thread.
    held = [value for value in gc.get_referents(items) if value is not type(items)]
    if sys.version_info < (3, 13):
        held = held[0][len(held[0]) - items.qsize() :]
    return held


def _fill_simple_queue(items: Any, state: list[Any]) -> None:
    while not items.empty():
        items.get()
    for item in state:
        items.put(item)


for _name, _make in (("Lock", threading.Lock), ("RLock", threading.RLock)):
    registrar.adapter(
        type(_make()),
        name=_name,
        get_state=_check_free,
        rebuild=lambda _, make=_make: make(),  # type: ignore[misc]
    )

registrar.adapter(
    threading.Condition,
    get_state=_condition_state,
    allocate=lambda cls: cls.__new__(cls),
    set_state=lambda condition, state: condition.__init__(state["_lock"]),
)
registrar.adapter(
    threading.local,
    name="local",
    get_state=lambda local: dict(local.__dict__),
    allocate=lambda cls: cls.__new__(cls),
    set_state=lambda local, state: local.__dict__.update(state),
    subclasses=True,
)
registrar.adapter(
    queue.SimpleQueue,
    get_state=_simple_queue_state,
    allocate=lambda cls: cls(),
    set_state=_fill_simple_queue,
)
adapt_by_reinit(registrar, threading.Event, ["_cond"])
adapt_by_reinit(registrar, threading.Semaphore, ["_cond"], inspect=_check_permits)
adapt_by_reinit(registrar, threading.Barrier, ["_cond", "_count"], args=[1])
adapt_by_reinit(
    registrar,
    queue.Queue,
    ["mutex", "not_empty", "not_full", "all_tasks_done"],
    inspect=_queue_contents,
)
