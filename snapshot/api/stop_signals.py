"""SIGTERM, SIGUSR1 and Ctrl-C, which ask a loop to save at the end of its step and exit."""

import functools
import os
import signal
import threading
from contextlib import suppress
from types import FrameType
from typing import Any, Self

import wrapt

from snapshot.errors import SnapshotError

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)

_active: list["StopRequest"] = []
"""Those that have their handlers in place, innermost last."""


class StopRequest:
    """Notes a stop signal instead of acting on it. Only the main thread can catch signals."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._interrupted = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if _is_main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in _STOP_SIGNALS}
            _active.append(self)
            _follow_ray()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if self in _active:
            _active.remove(self)
        if not _is_main_thread():
            return  # the collector closed an abandoned loop, on some other thread
        for number in self._previous:
            self.give_back(number)
        if self.signal is not None and kind in (None, GeneratorExit):
            signal.raise_signal(self.signal)  # the loop ended first, and must not swallow it

    def give_back(self, number: int) -> None:
        if signal.getsignal(number) == self._note:
            previous = self._previous[number]
            signal.signal(number, signal.SIG_DFL if previous is None else previous)

    def take_back_sigterm(self) -> None:
        """Ray sets a handler as it starts, and resets the signal unseen by Python as it ends."""
        if self in _active and _is_main_thread():
            handler = signal.getsignal(signal.SIGTERM)
            if is_rays := str(getattr(handler, "__module__", "")).startswith("ray."):
                self._previous[signal.SIGTERM] = handler
            if is_rays or handler == self._note:
                signal.signal(signal.SIGTERM, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            if self._interrupted:
                self.signal = None
                raise KeyboardInterrupt
            self._interrupted = True
        if self.signal is None:
            self.signal = number


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@functools.cache
def _follow_ray() -> None:
    """Ray may be imported and started in the middle of a step."""

    def after_init() -> None:
        for request in _active[-1:]:
            request.take_back_sigterm()

    def after_import(_: object) -> None:
        with suppress(SnapshotError):  # A Ray that is not supported is refused at the save.
            from snapshot.ray_compat import this_worker

            this_worker.call_after_each_init(after_init)

    wrapt.register_post_import_hook(after_import, "ray")


def _let_child_be_terminated() -> None:
    """A forked child would only note SIGTERM, and `terminate()` then `join()` would never end."""
    while isinstance(
        request := getattr(signal.getsignal(signal.SIGTERM), "__self__", None), StopRequest
    ):
        request.give_back(signal.SIGTERM)
    _active.clear()


os.register_at_fork(after_in_child=_let_child_be_terminated)
