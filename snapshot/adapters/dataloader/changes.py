"""Finds where a worker's copy of the dataset differs from that of the main process.

Only those members are saved for each worker. A dataset may be large, and most of it never changes.
"""

from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import MethodType
from typing import Any

from torch.utils.data.dataloader import _BaseDataLoaderIter

from registry import index, products
from registry.declarations import declaration_of
from snapshot.codec.interpreter import set_while
from snapshot.codec.overwriting.keeping import is_only_attributes
from snapshot.program.fingerprint import fingerprint, is_code, is_tool

Path = tuple[Any, ...]
"""The names of attributes and the indices of items that lead to a member."""
Digests = Mapping[Path, object]

_MOST_ITEMS = 256
"""A longer list is compared as a whole."""
_DEPTH = 16

comparing: ContextVar[bool] = ContextVar("comparing", default=False)
"""Set meanwhile, since a dataset may lead back to the iterator that is being saved."""


def digests(root: object) -> Digests:
    with set_while(comparing, True):
        return {path: digest for path, _, digest, _ in _walk(root, (), {})}


def since(root: object, theirs: Digests) -> tuple[dict[Path, Any], list[Path]]:
    """The members that differ from those of the other process, and the paths that only it has."""
    changed: dict[Path, Any] = {}
    ours: dict[Path, bool] = {}
    with set_while(comparing, True):
        for path, value, digest, is_entered in _walk(root, (), {}):
            if path and not ours[path[:-1]]:  # Its holder has changed as a whole.
                ours[path] = False
                continue
            is_same = digest == theirs.get(path)
            ours[path] = is_same and is_entered
            if not is_same and not isinstance(value, _BaseDataLoaderIter):
                changed[path] = value
    return changed, [path for path in theirs if path not in ours and ours.get(path[:-1])]


def apply(root: object, changed: Mapping[Path, Any], removed: list[Path]) -> None:
    for path in (*changed, *removed):
        holder: Any = root
        for step in path[:-1]:
            holder = holder[step] if type(step) is int else object.__getattribute__(holder, step)
        members: Any = holder if type(holder) is list else vars(holder)
        if path in changed:
            members[path[-1]] = changed[path]
        else:
            members.pop(path[-1], None)


def _walk(value: Any, path: Path, seen: dict[int, Path]) -> Iterator[tuple[Path, Any, Any, bool]]:
    """Each value with its digest, and whether its members follow. If so, it covers none of them."""
    members = None if len(path) > _DEPTH else _members(value)
    if members is None:
        yield path, value, fingerprint(value).digest, False
    elif seen.setdefault(id(value), path) != path:
        yield path, value, seen[id(value)], False
    else:
        yield path, value, len(value) if type(value) is list else type(value).__qualname__, True
        for step, member in members.items():
            yield from _walk(member, (*path, step), seen)


def _members(value: Any) -> dict[Any, Any] | None:
    cls: Any = type(value)
    if cls is MethodType:
        return {"__self__": value.__self__} if _members(value.__self__) is not None else None
    if cls is list:
        return dict(enumerate(value)) if len(value) <= _MOST_ITEMS else None
    if is_code(value) or is_tool(value) or not cls.__dictoffset__:
        return None
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    if has_slots or products.origin_of(value) or index.adapter_for(cls):
        return None
    if not is_only_attributes(cls, (object, *_generic_bases(cls))):
        return None
    transient = declaration_of(cls).transient
    return {name: member for name, member in vars(value).items() if name not in transient}


def _generic_bases(cls: type) -> Iterator[type]:
    """From Python 3.12 on, `Generic` is written in C. Every `Dataset` derives from it."""
    return (base for base in cls.__mro__ if base.__module__ == "typing")
