"""Undoes what code that runs again at a resume does to state that has just been restored."""

import copy
import itertools
from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from registry import arguments, rng
from registry.attributes import every_attribute
from registry.module_dicts import is_module_dict
from snapshot import codec
from snapshot.codec.overwriting.keeping import is_only_attributes
from snapshot.program.fingerprint import is_code


class SavedContents:
    """The contents of a value: its containers, arrays and generators, and its own attributes.

    The instances that it holds are left out. They may be members of the population, which the
    same code may change on purpose.
    """

    def __init__(self, value: Any) -> None:
        self.value = value
        self._count = codec.freeze(value, strict=False) if type(value) is itertools.count else None
        self._contents: dict[int, tuple[Any, Any]] = {}
        pending = [value]
        while pending:
            obj = pending.pop()
            if id(obj) not in self._contents and (then := _contents(obj, obj is value)) is not None:
                self._contents[id(obj)] = obj, then
                if type(then) in (dict, list) and not rng.is_rng(obj):
                    pending += then.values() if type(then) is dict else then

    def put_back(self) -> Any:
        """Returns the value. A counter cannot be turned back, so that may be a new one."""
        for obj, then in self._contents.values():
            if type(obj) is not tuple:
                arguments.overwrite(obj, then)
        count = None if self._count is None or self._count.problems else self._count.thaw()
        return self.value if count is None or repr(count) == repr(self.value) else count


def _contents(obj: Any, with_attributes: bool) -> Any:
    cls = type(obj)
    if cls in (dict, OrderedDict, defaultdict):
        return None if is_module_dict(obj) else dict(obj)
    if cls in (list, set, deque, tuple):
        return list(obj)
    if cls is np.ndarray:
        return copy.copy(obj) if obj.flags.writeable else None
    if rng.is_rng(obj):
        return rng.position_of(obj)
    return (
        every_attribute(obj)
        if with_attributes and is_only_attributes(cls) and not is_code(obj)
        else None
    )
