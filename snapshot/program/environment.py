"""The names of the environment variables that the user's own code has set. Never their values.

Ray and other libraries set many, and nothing records who set which: this package may even be
imported only at the save. So a variable counts if it differs from the start of the process, and a
function outside the installed libraries both writes to the environment and spells its name.
"""

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

from snapshot.core import bytecode

_LIBRARIES = (
    sysconfig.get_path("stdlib") + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)
_READERS = ("environ", "get", "getenv", "pop")

_found: dict[tuple[frozenset[bytes], int], list[str]] = {}
"""The last search, which holds until another variable changes."""


def set_by_user(holder: type) -> list[str]:
    """`holder` is the class of what is saved: in a worker, no module may lead to its code."""
    changed = frozenset(name for name, _ in os.environb.items() - _at_start())
    if (names := _found.get((changed, id(holder)))) is None:
        modules = filter(_is_users_module, list(sys.modules.values()))
        written = {name for code in _code_in([holder, *modules]) for name in _written_by(code)}
        names = sorted(written.intersection(map(os.fsdecode, changed)))
        _found.clear()
        _found[changed, id(holder)] = names
    return list(names)


def still_unset(names: Iterable[str]) -> list[str]:
    """But for those that a function now running sets, since it has yet to go on past the load."""
    unset = [name for name in names if name not in os.environ]
    frames = traceback.walk_stack(sys._getframe()) if unset else ()
    ahead = {name for frame, _ in frames for name in _written_by(frame.f_code)}
    return [name for name in unset if name not in ahead]


@functools.cache
def _at_start() -> frozenset[tuple[bytes, bytes]]:
    try:
        with open("/proc/self/environ", "rb") as file:
            return frozenset(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
    except OSError:
        return frozenset()


def is_users_file(file: object) -> bool:
    if not isinstance(file, str) or file.startswith((*_LIBRARIES, "<frozen")):
        return False
    return "site-packages" not in file and "dist-packages" not in file


def _is_users_module(module: object) -> bool:
    if not issubclass(type(module), ModuleType):
        return False
    names = object.__getattribute__(module, "__dict__")  # A lazy module stays unloaded.
    return names.get("__name__") == "__main__" or is_users_file(names.get("__file__"))


def _code_in(roots: list[Any]) -> Iterator[CodeType]:
    """The user's code that these modules and classes lead to."""
    left = [each for root in roots for each in (root, *_members(root))]
    seen: dict[int, object] = {}
    while left:
        item = left.pop()
        kind = type(item)  # Not `isinstance`, which would ask a proxy for its class.
        if id(item) in seen or issubclass(kind, ModuleType):
            continue
        seen[id(item)] = item
        if kind is CodeType:
            yield item
            left += item.co_consts
        elif kind is FunctionType:
            left.append(vars(item).get("__wrapped__"))
            if is_users_file(item.__code__.co_filename):
                left += [item.__code__, *_used_by(item)]
        elif kind in (staticmethod, classmethod):
            left.append(item.__func__)
        elif kind is property:
            left += [item.fget, item.fset]
        elif issubclass(kind, type):
            left += item.__bases__
            name = vars(item).get("__module__")
            # A class that Ray has sent by value may name a module that is not imported here.
            if isinstance(name, str) and (
                name not in sys.modules or _is_users_module(sys.modules[name])
            ):
                left += _members(item)


def _members(owner: Any) -> list[Any]:
    is_class = issubclass(type(owner), type)
    return list((vars(owner) if is_class else object.__getattribute__(owner, "__dict__")).values())


def _used_by(function: FunctionType) -> Iterator[Any]:
    yield from map(function.__globals__.get, function.__code__.co_names)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue


def _written_by(code: CodeType) -> set[str]:
    """The names that it assigns to; if it computes some, all that it spells and does not read."""
    if "environ" not in code.co_names or not is_users_file(code.co_filename):
        return set()
    steps = bytecode.instructions(code)
    written, computes = set(), False
    for at, step in enumerate(steps[:-3]):
        if step.argval == "environ" and step.opname != "LOAD_CONST":
            first, second = steps[at + 1 : at + 3]
            if first.opname == "LOAD_CONST":
                written |= {first.argval} if second.opname == "STORE_SUBSCR" else set()
            elif first.argval == "setdefault" and second.opname == "LOAD_CONST":
                written.add(second.argval)
            elif first.argval in ("setdefault", "update"):
                computes = True
            else:
                computes |= "STORE_SUBSCR" in (second.opname, steps[at + 3].opname)
    if computes:
        read = {
            name.argval
            for reader, name in pairwise(steps)
            if reader.opname.startswith("LOAD") and reader.argval in _READERS
            if isinstance(name.argval, str)
        }
        written |= set(_texts(code.co_consts)) - read
    return written


def _texts(constants: Iterable[object]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, tuple | frozenset):
            yield from _texts(constant)
