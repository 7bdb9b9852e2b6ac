"""JAX narrows a 64-bit array that is made in a process without x64. This keeps it whole.

Ray's objects and snapshots of format 1 hold arrays as JAX itself pickles them.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from snapshot.core.notices import NoticeLog
from snapshot.errors import Notice

_MODULE, _REBUILD = "jax._src.array", "_reconstruct_array"
_NAME = f"{_MODULE}:{_REBUILD}"
_NARROW = Notice(
    "",
    "",
    "has 64-bit JAX arrays, and this process has x64 off. They are loaded whole, but arithmetic "
    'here will narrow them: call jax.config.update("jax_enable_x64", True) first',
    "jax-x64",
)


def never_narrowing(name: str, found: Any) -> Any:
    """What a stream gets for `name`, which stands for `found`."""
    return _in_x64(found, NoticeLog()) if name == _NAME else found


def unpickled_whole(unpickle: Callable[[], Any]) -> Any:
    """The result of another unpickler, such as Ray's, with each array as wide as it was pickled."""
    if _MODULE not in sys.modules:
        value = unpickle()
        if _MODULE not in sys.modules:
            return value
    names = vars(sys.modules[_MODULE])
    if (rebuild := names.get(_REBUILD)) is None:
        return unpickle()
    # Not one scope around it all, which would widen the arrays that a `__setstate__` makes.
    names[_REBUILD] = _in_x64(rebuild, None)
    try:
        return unpickle()
    finally:
        names[_REBUILD] = rebuild


def enabled() -> AbstractContextManager[object]:
    jax = importlib.import_module("jax")
    home = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
    return home.enable_x64(True)


def warn_if_too_wide(array: Any, log: NoticeLog) -> None:
    if sys.modules["jax"].dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        log.warn([_NARROW])


def _in_x64(rebuild: Callable[..., Any], log: NoticeLog | None) -> Callable[..., Any]:
    @functools.wraps(rebuild)
    def rebuild_whole(*args: Any) -> Any:
        with enabled():
            array = rebuild(*args)
        if log:
            warn_if_too_wide(array, log)
        return array

    return rebuild_whole
