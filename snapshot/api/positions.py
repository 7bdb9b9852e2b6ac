"""Where in a store's history each loaded object stands, so that a loop starts at its step."""

import atexit
import gc
import os
import sys
import threading
import weakref
from dataclasses import dataclass, field
from typing import Any, Self

from snapshot.core.holdings import SCALARS, Holdings
from snapshot.pipeline.source import LoadOptions
from snapshot.storage import Claim, StoredSnapshot

_SWEEP_SECONDS = 0.1
_LAST_SWEEP_SECONDS = 30
_MOST_SEARCHED = 50_000


@dataclass(eq=False)
class Position:
    """How many steps one object has done, and on top of what its loop may commit."""

    step: int
    claim: Claim
    origin: StoredSnapshot | None = field(default=None, repr=False)
    """The snapshot that it was loaded from."""
    options: LoadOptions = field(default_factory=LoadOptions)
    """Those of that load."""
    load_seconds: float = 0.0
    config: dict[str, Any] | None = None
    is_new: bool = True
    """No loop has begun here yet."""
    is_mid_step: bool = False
    """A loop has yielded `step`, and cannot tell how much of it has been done."""

    @classmethod
    def after_load(cls, stored: StoredSnapshot, options: LoadOptions) -> Self:
        loop = stored.contents.get("loop", {})
        step = loop.get("steps_done", stored.step or 0)
        return cls(step, Claim.from_snapshot(stored), stored, options, config=loop.get("config"))


class _Loaded:
    """Recognises one object again, without keeping it alive.

    A dict or a list has no weak references, and its address may be another object's next. So it
    is held, until nothing else holds it. One that holds itself is known by that and its address.
    """

    def __init__(self, obj: object, path: str, position: Position) -> None:
        self.path, self.position, self._type = path, position, type(obj)
        self._weak: weakref.ref[Any] | None = None
        self.held: object = None
        try:
            self._weak = weakref.ref(obj)
        except TypeError:
            self.held = None if _holds_itself(obj) else obj

    @property
    def value(self) -> object:
        return self.held if self._weak is None else self._weak()

    def is_of(self, obj: object) -> bool:
        if self._weak is not None:
            return self._weak() is obj
        return self.held is not None or (type(obj) is self._type and _holds_itself(obj))

    def is_gone(self) -> bool:
        if self._weak is not None:
            return self._weak() is None
        return self.held is not None and sys.getrefcount(self.held) <= 2


def _holds_itself(obj: object) -> bool:
    return obj in Holdings(gc.get_referents(obj), _MOST_SEARCHED)


_by_id: dict[int, _Loaded] = {}
_sweeping, _exiting = threading.Lock(), threading.Event()

last_loaded: dict[str, int] = {}
"""By store, the step of a bare load of its newest snapshot, until a loop begins."""


def note(obj: object, path: str, position: Position) -> None:
    if type(obj) in SCALARS:
        return
    _by_id[id(obj)] = loaded = _Loaded(obj, path, position)
    if loaded.held is not None and _sweeping.acquire(blocking=False):
        threading.Thread(target=_sweep_while_held, name="snapshot-loaded", daemon=True).start()


def of(obj: object, path: str) -> Position | None:
    loaded = _by_id.get(id(obj))
    return loaded.position if loaded and loaded.path == path and loaded.is_of(obj) else None


def inside(obj: object, path: str) -> list[Position]:
    """Those of the loaded objects that `obj` holds."""
    loaded = [each for each in list(_by_id.values()) if each.path == path]
    held = Holdings(obj, _MOST_SEARCHED) if loaded else ()
    return [each.position for each in loaded if each.value is not None and each.value in held]


def partly_inside(obj: object, path: str) -> list[Position]:
    """Those of the loaded objects of which `obj` holds a member, such as a network."""
    loaded = [each for each in list(_by_id.values()) if each.path == path]
    held = Holdings(obj, _MOST_SEARCHED) if loaded else ()

    def is_held(value: object) -> bool:
        # What can be hashed may be a constant that every load shares.
        members = Holdings(value, _MOST_SEARCHED).all()
        return any(type(each).__hash__ is None and each in held for each in members)

    return [each.position for each in loaded if is_held(each.value)]


def in_store(path: str) -> list[Position]:
    """Those of the objects that may still be in use."""
    sweep()
    return [loaded.position for loaded in list(_by_id.values()) if loaded.path == path]


def sweep() -> None:
    """Let go of what the program has dropped."""
    for key, loaded in _by_id.copy().items():
        if loaded.is_gone() and _by_id.get(key) is loaded:
            _by_id.pop(key, None)
            loaded.held = None  # Another thread's sweep may still have the entry.


def _sweep_while_held() -> None:
    def any_held() -> bool:
        return any(loaded.held is not None for loaded in _by_id.copy().values())

    while True:
        while any_held() and not _exiting.wait(_SWEEP_SECONDS):
            sweep()
        _sweeping.release()
        if _exiting.is_set() or not (any_held() and _sweeping.acquire(blocking=False)):
            return


def _end_sweeping() -> None:
    """Python stops a daemon thread wherever it is. While it frees a tensor, that is an abort."""
    _exiting.set()
    _sweeping.acquire(timeout=_LAST_SWEEP_SECONDS)
    sweep()


def _around_collection(phase: str, info: dict[str, int]) -> None:
    """Afterwards too, since garbage may have been an object's last other holder."""
    if _by_id and info["generation"] == 2:
        sweep()


def _after_fork() -> None:
    global _sweeping, _exiting
    _sweeping, _exiting = threading.Lock(), threading.Event()


atexit.register(_end_sweeping)
gc.callbacks.append(_around_collection)
os.register_at_fork(after_in_child=_after_fork)
