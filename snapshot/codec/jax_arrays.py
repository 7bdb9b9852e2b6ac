"""JAX's own pickling narrows a 64-bit array in a process without x64. This keeps it whole."""

import functools
import importlib
import sys
from collections.abc import Callable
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


def _in_x64(rebuild: Callable[..., Any], log: NoticeLog | None) -> Callable[..., Any]:
    jax = importlib.import_module("jax")
    home = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")

    @functools.wraps(rebuild)
    def rebuild_whole(*args: Any) -> Any:
        with home.enable_x64(True):
            array = rebuild(*args)
        if log and jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            log.warn([_NARROW])
        return array

    return rebuild_whole
