"""What the user's cached functions hold, such as a data set for each value of a setting.

A trial's attribute may be one of these. A load must replace that attribute and not fill it, or
the cache would answer with another trial's value.
"""

import gc
import inspect
from typing import Any

from snapshot.core.holdings import CACHED_FUNCTION, Holdings
from snapshot.program.users_code import is_users

_MOST = 1_000_000


def ids() -> set[int]:
    """A function without parameters is left out: its one value is shared, and may be state."""
    caches = [
        each
        for each in gc.get_referrers(CACHED_FUNCTION)
        if type(each) is CACHED_FUNCTION and _is_users_with_parameters(each)
    ]
    return set(map(id, Holdings(caches, _MOST).all()))


def _is_users_with_parameters(cache: Any) -> bool:
    """The cache of a method holds its instance, which is state."""
    function = vars(cache).get("__wrapped__")
    if function is None or not is_users(getattr(function, "__globals__", {})):
        return False
    return next(iter(inspect.signature(function).parameters), "self") != "self"
