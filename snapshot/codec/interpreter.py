"""What an encode or a decode changes in the interpreter while it runs.

A rule may fork meanwhile, as a vector environment does. The child never leaves the block that it
was forked in, so all of this is put back in the child at once.
"""

import gc
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from operator import call
from typing import Any

# Python 3.11 counts recursion in C against the limit that users set, so with a high limit a deep
# graph overflows the stack and kills the process. Later versions guard their C stack themselves.
_SAFE_LIMIT = 4000


class _Override:
    """A setting of the whole interpreter: the last thread to leave puts the user's value back."""

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        self._read, self._write = read, write
        self._lock = threading.RLock()
        self.users_values: dict[object, Any] = {}
        os.register_at_fork(after_in_child=self._end_in_child)

    @contextmanager
    def to(self, choose: Callable[[Any], Any]) -> Iterator[None]:
        block = object()
        with self._lock:
            self.users_values[block] = next(iter(self.users_values.values()), self._read())
            self._write(choose(self.users_values[block]))
        try:
            yield
        finally:
            with self._lock:
                self._end(block)

    def _end(self, block: object) -> None:
        if block in self.users_values:
            value = self.users_values.pop(block)
            if not self.users_values:
                self._write(value)

    def _end_in_child(self) -> None:
        self._lock = threading.RLock()
        for block in list(self.users_values):
            self._end(block)


_collector = _Override(gc.isenabled, lambda enabled: gc.enable() if enabled else gc.disable())
_recursion = _Override(sys.getrecursionlimit, sys.setrecursionlimit)
_variables: set[ContextVar[Any]] = set()

collector_paused = partial(_collector.to, lambda _: False)
"""A save and a load make objects by the million and keep them all, so no pass would find any."""


def bounded_recursion() -> AbstractContextManager[None]:
    """Keeps the pickler's recursion within the thread's stack."""
    is_safe = sys.getrecursionlimit() <= _SAFE_LIMIT and not _recursion.users_values
    if is_safe or sys.version_info >= (3, 12):
        return nullcontext()
    return _recursion.to(lambda limit: min(limit, _depth() + _SAFE_LIMIT))


@contextmanager
def set_while(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """For a variable that is None outside the codec."""
    _variables.add(variable)
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _clear_variables() -> None:
    for variable in _variables:
        variable.set(None)


os.register_at_fork(after_in_child=_clear_variables)


def _depth() -> int:
    """Of the deepest thread, which must not find itself beyond the limit."""
    deepest = 0
    for top in sys._current_frames().values():
        frame, depth = top.f_back, 1
        while frame is not None:
            frame, depth = frame.f_back, depth + 1
        deepest = max(deepest, depth)
    return deepest


@collector_paused()
def without_a_thread_switch(calls: list[Callable[[], object]]) -> None:
    """Python switches threads only between bytecodes, and these calls are all compiled code."""
    deque(map(call, calls), maxlen=0)
