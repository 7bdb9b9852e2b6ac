"""The calls to `after_restore` that a decoded graph is owed."""

import gc
import inspect
import sys
import threading
from collections.abc import Awaitable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from types import FunctionType, ModuleType
from typing import Any

from snapshot.core.deadline import TIMEOUT
from snapshot.core.error_text import describe
from snapshot.errors import RestoreError


class Hooks:
    """In the order in which the objects became whole, which puts members before their holders."""

    def __init__(self) -> None:
        self._owed: dict[int, Any] = {}
        self._searched: dict[int, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._owed)

    def add(self, obj: object) -> None:
        if hasattr(type(obj), "after_restore"):
            self._owed.pop(id(obj), None)
            self._owed[id(obj)] = obj

    def run(self) -> Iterator[Awaitable[Any]]:
        """Call them in turn. One that is async is yielded, to be awaited before the next."""
        owed, self._owed, self._searched = self._owed, {}, {}
        for obj in owed.values():
            with _blaming(obj):
                result = obj.after_restore()
            if inspect.isawaitable(result):
                yield _awaited(obj, result)

    def run_within(self, arguments: list[Any]) -> None:
        """Call early those that a factory's arguments reach: it expects them to be usable."""
        pending, reached = list(arguments) if self._owed else [], set()
        while pending:
            obj = pending.pop()
            if id(obj) in self._searched or issubclass(type(obj), type | FunctionType | ModuleType):
                continue
            self._searched[id(obj)] = obj
            if id(obj) in self._owed and not inspect.iscoroutinefunction(obj.after_restore):
                reached.add(id(obj))
            pending.extend(filter(gc.is_tracked, gc.get_referents(obj)))
        for key in [key for key in self._owed if key in reached] if reached else ():
            with _blaming(obj := self._owed.pop(key)):
                complete(obj.after_restore())


postponed: ContextVar[Hooks | None] = ContextVar("postponed", default=None)
"""Set while a stream is decoded."""


def when_whole(hook: Any) -> None:
    """For an adapter: call `hook.after_restore` once the graph and the program state are whole."""
    if (hooks := postponed.get()) is None:
        hook.after_restore()
    else:
        hooks.add(hook)


_deferred = threading.local()


@contextmanager
def awaited_by_caller() -> Iterator[list[Awaitable[Any]]]:
    """For code that runs on an actor's event loop: collects async hooks, for it to await there."""
    outer, _deferred.pending = getattr(_deferred, "pending", None), []
    try:
        yield _deferred.pending
    finally:
        _deferred.pending = outer


def await_each(awaitables: Iterator[Awaitable[Any]]) -> None:
    """Take each only when the one before it is done."""

    async def rest(first: Awaitable[Any]) -> None:
        await first
        for awaitable in awaitables:
            await awaitable

    for awaitable in awaitables:
        if (pending := getattr(_deferred, "pending", None)) is not None and _is_on_loop():
            pending.append(rest(awaitable))
            return
        complete(awaitable)


def complete(result: object) -> None:
    """Wait for what a hook returned, if it is async, on an event loop of its own."""
    if not inspect.isawaitable(result):
        return
    import asyncio

    def run(timeout: float | None) -> None:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            try:
                runner.run(asyncio.wait_for(result, timeout))
            except TimeoutError:
                raise RestoreError(
                    f"an async after_restore did not end in {timeout} s. It runs on an event loop "
                    "of its own, and so cannot wait for the caller's"
                ) from None

    if not _is_on_loop():
        run(None)
        return
    # A thread runs one loop at a time. The caller's is blocked meanwhile, hence the deadline.
    with ThreadPoolExecutor(1, "snapshot-after-restore") as thread:
        thread.submit(copy_context().run, run, TIMEOUT.get()).result()


def _is_on_loop() -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and asyncio._get_running_loop() is not None


async def _awaited(obj: object, result: Awaitable[Any]) -> None:
    with _blaming(obj):
        await result


@contextmanager
def _blaming(obj: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RestoreError(
            f"{type(obj).__qualname__}.after_restore raised {describe(error)}"
        ) from error
