"""The attributes of an instance, whether they lie in its `__dict__` or in slots."""

from typing import Any


def attributes_in(state: Any) -> dict[str, Any] | None:
    """A state as one dict, if it has a form that Python's own `__getstate__` gives."""
    if state is None:
        return {}
    if isinstance(state, dict):
        return state
    pair = type(state) is tuple and len(state) == 2
    if pair and type(state[1]) is dict and (state[0] is None or type(state[0]) is dict):
        return {**(state[0] or {}), **state[1]}
    return None


def every_attribute(obj: object) -> dict[str, Any]:
    """A new dict of them, whatever the class's own `__getstate__` would give."""
    state: Any = object.__getstate__(obj)
    return {**(state[0] or {}), **state[1]} if type(state) is tuple else dict(state or {})
