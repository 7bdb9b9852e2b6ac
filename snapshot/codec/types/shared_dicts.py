"""Instances whose `__dict__` has other holders: another instance, or anything that kept `vars()`.

Pickle gives each instance a new dict. Nothing leads from a dict to its holders, so its reference
count tells which ones need more. A false alarm costs only a few bytes.
"""

from collections.abc import Callable
from sys import getrefcount
from typing import Any

from registry.declarations import is_declared
from snapshot.codec.types.instance_state import padded
from snapshot.stream_format import stream
from snapshot.stream_format.stream import Reduction

FILLERS = ("fill_state", "fill_instance", "fill_container")
"""The constructors that `fill_shared_dict` may be told to call first."""

_get_attribute = object.__getattribute__


class _Probe:
    """Shows how many references a dict has that only its instance holds."""


def _references(obj: object) -> int:
    try:
        return getrefcount(_get_attribute(obj, "__dict__"))
    except AttributeError:  # A class written in C may keep its dict out of sight.
        return 0


_ALONE = _references(_Probe())


class SharedDicts:
    """Reduces the instances of one stream whose classes leave their state to Python."""

    def __init__(self) -> None:
        self._blanks: dict[int, dict[str, Any]] = {}

    def reduce_plain(self, obj: Any) -> Reduction:
        if type(obj).__dictoffset__ and _references(obj) > _ALONE:
            return self._sharing(obj, obj.__reduce_ex__(stream.PROTOCOL))
        return obj.__reduce_ex__(stream.PROTOCOL)

    def reduce(self, reducer: Callable[[Any], Reduction], obj: Any) -> Reduction:
        is_shared = _references(obj) > _ALONE  # First, since a reduction refers to the dict too.
        return self._sharing(obj, reducer(obj)) if is_shared else reducer(obj)

    def _sharing(self, obj: Any, reduction: Reduction) -> Reduction:
        shared = vars(obj)
        maker, args, state, items, entries, filler = padded(reduction)
        name = (filler or stream.fill_state).name
        if shared is obj or name not in FILLERS:
            return reduction
        if is_declared(type(obj)):  # The dict has transient attributes, or those of an old version.
            shared = self._blanks.setdefault(id(shared), {})
        return maker, args, (name, state, shared), items, entries, stream.fill_shared_dict
