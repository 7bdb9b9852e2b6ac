"""A recipe's arguments as they were at the call.

Copying them would cut the product off from what it shares with others: a trainer would be
rebuilt around a copy of the statistics that its owner reads. So the arguments stay the live
objects, and only their contents at the call are noted. A load puts those contents back for as
long as the factory runs.
"""

import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from io import IOBase
from types import SimpleNamespace
from typing import Any, Self

from registry.attributes import every_attribute
from registry.declarations import declaration_of, is_declared
from registry.module_dicts import is_module_dict
from registry.rng import is_rng, move_to, position_of
from registry.type_names import module_of

Rewind = tuple[Any, Any]
"""An object, and its contents at the call."""

_ATOMS = (type(None), int, float, complex, str, bytes, Enum, type)
_MAPPINGS = (dict, OrderedDict, defaultdict)
_COLLECTIONS = (list, set, deque, bytearray)
# An attribute beyond these limits is the state of a collaborator, not a setting.
_SETTING_VALUES = 1000
_SETTING_BYTES = 1 << 16

_array_copies: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Call:
    """One call of a recipe: its arguments, and what they contained at the time."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    contents: tuple[Rewind, ...]
    members: dict[int, dict[str, int]]
    """For each instance in `contents`, by position: the ids of its attributes at the call."""

    @classmethod
    def record(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        contents: list[Rewind] = []
        members = {}
        seen = set()
        pending = [*args, *kwargs.values()]
        while pending:
            obj = pending.pop()
            if isinstance(obj, _ATOMS) or id(obj) in seen:
                continue
            seen.add(id(obj))
            if isinstance(obj, tuple):
                pending.extend(obj)
            elif (then := _contents(obj)) is not None:
                if _is_record(obj):
                    members[len(contents)] = {k: id(v) for k, v in every_attribute(obj).items()}
                contents.append((obj, then))
                if not (_is_array(obj) or is_rng(obj)):
                    pending.extend(then.values() if isinstance(then, dict) else then)
        return cls(args, kwargs, tuple(contents), members)

    def rewinds(self, saved_attributes: Callable[[Any], dict[str, Any]]) -> list[Rewind]:
        """What a load needs to show the factory its arguments.

        That includes contents that have not changed: an argument that holds the product, as in
        `self.trainer = make_trainer(self)`, is still empty when the factory runs.
        """
        rewinds = []
        for position, (obj, then) in enumerate(self.contents):
            if position in self.members:
                ids = self.members[position]
                kept = {k: v for k, v in saved_attributes(obj).items() if ids.get(k) == id(v)}
                rewinds.append((obj, kept | then))
            elif not (_is_array(obj) and _equal(obj, then)):
                rewinds.append((obj, then))
        return rewinds

    def has_iterator(self) -> bool:
        """Whether an argument was used up by the call. A file is not: it has an adapter."""
        values = (*self.args, *self.kwargs.values())
        return any(isinstance(v, Iterator) and not isinstance(v, IOBase) for v in values)


@contextmanager
def rewound(rewinds: Sequence[Rewind], arguments: Sequence[Any]) -> Iterator[None]:
    """Give objects their earlier contents for the length of the block, and then undo its changes.

    Tensors have no earlier contents, but what a factory writes to them is undone too.
    """
    undo = []
    storages = [(storage, storage.clone()) for storage in _storages([arguments, rewinds])]
    try:
        for obj, then in rewinds:
            if _is_array(obj):
                if obj.flags.writeable and obj.shape == then.shape:
                    undo.append((obj, obj.copy()))
                    overwrite(obj, then)
            elif type(obj) in _MAPPINGS or type(obj) in _COLLECTIONS or is_rng(obj):
                undo.append((obj, _contents(obj)))
                overwrite(obj, then)
            else:
                now = every_attribute(obj)
                undo.append((obj, now))
                overwrite(obj, now | then)
        yield
    finally:
        for obj, now in reversed(undo):
            overwrite(obj, now)
        for storage, saved in storages:
            if storage.nbytes() == saved.nbytes():
                storage.copy_(saved)


def _storages(roots: list[Any]) -> list[Any]:
    """Of the tensors that `roots` reach through plain containers and torch's modules."""
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    storages, seen = {}, {}
    while roots:
        obj = roots.pop()
        if id(obj) in seen:
            continue
        seen[id(obj)] = obj
        if type(obj) in (torch.Tensor, torch.nn.Parameter):
            if obj.layout is torch.strided and not obj.is_meta:
                storages[obj.device, obj.untyped_storage().data_ptr()] = obj.untyped_storage()
        elif issubclass(type(obj), torch.nn.Module):
            roots.extend(map(vars(obj).get, ("_parameters", "_buffers", "_modules")))
        elif type(obj) in _MAPPINGS:
            roots.extend(obj.values())
        elif type(obj) in (list, tuple, deque):
            roots.extend(obj)
    return list(storages.values())


def _contents(obj: Any) -> Any:
    if type(obj) in _MAPPINGS:
        return None if is_module_dict(obj) else dict(obj)
    if type(obj) in _COLLECTIONS:
        return list(obj)
    if _is_array(obj):
        return _array_copy(obj) if obj.flags.writeable else None
    if is_rng(obj):
        return position_of(obj)
    if _is_record(obj):
        transient = declaration_of(type(obj)).transient
        attributes = every_attribute(obj).items()
        return {name: v for name, v in attributes if name not in transient and _is_setting(v)}
    return None


def _equal(array: Any, other: Any) -> bool:
    return array.dtype == other.dtype and bool(sys.modules["numpy"].array_equal(array, other))


def overwrite(obj: Any, contents: Any) -> None:
    """Give an array, a generator, a plain container or an instance its earlier contents."""
    if _is_array(obj):
        obj[...] = contents
    elif is_rng(obj):
        move_to(obj, contents)
    elif type(obj) in _MAPPINGS or type(obj) in _COLLECTIONS:
        obj.clear()
        (obj.update if hasattr(obj, "update") else obj.extend)(contents)
    else:
        for name in every_attribute(obj).keys() - contents.keys():
            object.__delattr__(obj, name)
        for name, value in contents.items():
            if name in getattr(obj, "__dict__", ()):
                vars(obj)[name] = value
            else:
                object.__setattr__(obj, name, value)


def _is_array(obj: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(obj) is numpy.ndarray and not obj.dtype.hasobject


def _array_copy(array: Any) -> Any:
    """One copy serves all calls with the same array, such as a table that every member reads."""
    copy = _array_copies.get(id(array))
    if copy is None or not _equal(array, copy):
        copy = _array_copies[id(array)] = array.copy()
    return copy


def _is_record(obj: Any) -> bool:
    """Whether the attributes of `obj` are all that there is to it."""
    cls: Any = type(obj)
    if cls is SimpleNamespace:
        return True
    return (
        cls.__new__ is object.__new__
        and cls.__reduce_ex__ is object.__reduce_ex__
        and cls.__reduce__ is object.__reduce__
        and module_of(cls) != "builtins"
        and (cls.__getstate__ is object.__getstate__ or is_declared(cls))
    )


def _is_setting(value: Any) -> bool:
    """Whether `value` is small, plain data. A random generator counts as such."""
    numpy = sys.modules.get("numpy")
    pending = [value]
    for obj in pending:
        if isinstance(obj, _ATOMS) or (numpy and isinstance(obj, numpy.generic)):
            continue
        if is_rng(obj):
            continue
        if _is_array(obj):
            if obj.nbytes > _SETTING_BYTES:
                return False
            continue
        members: Any
        if type(obj) in _MAPPINGS:
            members = obj.values()
        elif type(obj) in _COLLECTIONS or isinstance(obj, tuple):
            members = obj
        elif _is_record(obj):
            members = every_attribute(obj).values()
        else:
            return False
        if len(pending) + len(members) > _SETTING_VALUES:
            return False
        pending.extend(members)
    return True
