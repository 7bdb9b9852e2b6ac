"""asyncio's locks, events and queues. Each joins the loop on which it is next used."""

import asyncio
from typing import Any

from registry import Refusal, Registrar
from snapshot.adapters.support.reinit import HELD, adapt_by_reinit

registrar = Registrar("snapshot.asyncio")

_WAITING = ["_loop", "_waiters"]


def _check_free(lock: Any) -> None:
    if lock.locked():
        raise Refusal(HELD)


def _check_permits(semaphore: Any) -> None:
    if semaphore._value < getattr(semaphore, "_bound_value", 0):
        raise Refusal(HELD)


adapt_by_reinit(registrar, asyncio.Lock, _WAITING, inspect=_check_free)
adapt_by_reinit(registrar, asyncio.Event, _WAITING)
adapt_by_reinit(registrar, asyncio.Condition, _WAITING)
adapt_by_reinit(registrar, asyncio.Semaphore, _WAITING, inspect=_check_permits)
adapt_by_reinit(registrar, asyncio.Barrier, ["_loop", "_cond", "_count"], args=[1])
adapt_by_reinit(registrar, asyncio.Queue, ["_loop", "_getters", "_putters"])
