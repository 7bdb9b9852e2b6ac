"""Finds the modules, classes and functions that can hold program state."""

import functools
import inspect
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from types import FrameType, FunctionType
from typing import Any

from snapshot.codec.code import names, worker_main
from snapshot.core.holdings import CACHED_FUNCTION, SCALARS
from snapshot.core.program_names import is_reserved
from snapshot.program.fingerprint import is_code
from snapshot.program.users_code import is_users, is_users_file, is_watched
from snapshot.ray_compat import actor_classes, worker_process

_WRAPPERS = (FunctionType, CACHED_FUNCTION)
_BENEATH: dict[type, str] = {
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    functools.cached_property: "func",
    CACHED_FUNCTION: "__wrapped__",
}
"""The attribute in which each has the function that it was made from."""


@dataclass(frozen=True, eq=False)
class Owner:
    """A module's globals, a class, or a function with variables of its own."""

    key: str
    subject: Any
    """For a module, the dict of its globals."""
    is_users: bool = True
    is_copy: bool = False
    """It came to this worker by value, as it was in the driver at that time."""

    @property
    def is_namespace(self) -> bool:
        return type(self.subject) is dict

    def members(self) -> Mapping[str, Any]:
        subject = self.subject
        if type(subject) is dict:
            return subject
        if type(subject) is not FunctionType:
            return vars(subject)
        members = {**vars(subject), "<defaults>": subject.__defaults__}
        members["<keyword defaults>"] = subject.__kwdefaults__
        for name, cell in self._cells().items():
            with suppress(ValueError):  # The variable has not been assigned yet.
                members[name] = cell.cell_contents
        return members

    def may_hold_state(self, name: object) -> bool:
        if type(name) is not str or is_reserved(name):
            return False
        return self.is_namespace or not (
            name == "_abc_impl" or actor_classes.is_rays_attribute(name)
        )

    def assign(self, name: str, value: object) -> None:
        subject = self.subject
        if type(subject) is FunctionType and name in self._cells():
            self._cells()[name].cell_contents = value
        elif type(subject) is FunctionType and name.startswith("<"):
            setattr(subject, "__defaults__" if name == "<defaults>" else "__kwdefaults__", value)
        elif isinstance(subject, type):
            setattr(subject, name, value)
        else:
            (subject if self.is_namespace else vars(subject))[name] = value

    def remove(self, name: str) -> None:
        if isinstance(self.subject, type):
            with suppress(AttributeError):
                delattr(self.subject, name)
        else:
            (self.subject if self.is_namespace else vars(self.subject)).pop(name, None)

    def _cells(self) -> dict[str, Any]:
        function = self.subject
        return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def of_module(namespace: dict[str, Any]) -> Iterator[Owner]:
    """Of a library's module, only its classes."""
    name, users = namespace.get("__name__", ""), is_users(namespace)
    if users:
        yield Owner(name, namespace)
    yield from defined_in(name, namespace, users)


def defined_in(
    module: str, members: Mapping[str, Any], users: bool = True, copy: bool = False
) -> Iterator[Owner]:
    """The classes and functions of that module among `members`, and the functions they enclose."""
    yield from _among(module, members, users, copy)
    if users:
        yield from _among(module, dict(_enclosed(members)), users, copy)


def _enclosed(members: Mapping[str, Any], skipped: str = "<none>") -> Iterator[tuple[str, Any]]:
    """What decorators wrap and closures call, other than the functions named `skipped...`."""
    pending = [each for each in list(members.items()) if type(each[1]) in _WRAPPERS]
    seen = {id(value) for _, value in pending}
    for name, outer in pending:
        cells = Owner(name, outer).members() if type(outer) is FunctionType else vars(outer)
        for step, inner in list(cells.items()):
            if type(inner) not in _WRAPPERS or id(inner) in seen:
                continue
            seen.add(id(inner))
            if not _is_named(inner, skipped):
                pending.append((f"{name}.<{step}>", inner))
                yield pending[-1]


def _is_named(function: Any, prefix: str) -> bool:
    return type(function) is FunctionType and function.__code__.co_qualname.startswith(prefix)


def _among(module: str, members: Mapping[str, Any], users: bool, copy: bool) -> Iterator[Owner]:
    for name, value in list(members.items()):
        if users and actor_classes.is_actor_class(value):
            written = actor_classes.user_class(value)
            # `Solver.count += 1` sets an attribute of the `ActorClass`, and not of a class.
            yield Owner(f"{names.label_of(written)}@remote", value, is_copy=copy)
            value = written
        if issubclass(type(value), type):
            if vars(value).get("__module__") == module and not copy:
                yield from of_class(value, users)
        elif users and type(value) is FunctionType and _has_variables(value, module):
            yield Owner(f"{module}:{name}", value, is_copy=copy)


def of_class(cls: type, users: bool = True, copy: bool = False) -> Iterator[Owner]:
    """With the classes that are nested in it."""
    if issubclass(cls, Enum):
        return
    base = actor_classes.base_of(cls)
    key = f"{names.label_of(base)}@actor" if base else names.label_of(cls)
    yield Owner(key, cls, users, copy)
    for name, value in list(vars(cls).items()):
        if issubclass(type(value), type) and value.__qualname__ == f"{cls.__qualname__}.{name}":
            yield from of_class(value, users, copy)
        elif users and not base:
            method = getattr(value, _BENEATH[type(value)]) if type(value) in _BENEATH else value
            is_written = type(method) is FunctionType and is_users_file(method.__code__.co_filename)
            if is_written and _has_variables(method, cls.__module__):
                yield Owner(f"{key}.<{name}>", method, is_copy=copy)


def local_to(frame: FrameType, code: Mapping[str, Any]) -> Iterator[Owner]:
    """The classes among a function's variables, and the functions that others have made for it."""
    if frame.f_code.co_name != "<module>":
        own = f"{frame.f_code.co_qualname}.<locals>."
        # The closure of a function that the frame defines is the frame's own variables.
        others = {own + name: value for name, value in code.items() if not _is_named(value, own)}
        others |= dict(_enclosed(others, own))
        yield from _among(frame.f_globals.get("__name__", ""), others, users=True, copy=False)


def local_classes_of(instances: Iterable[object]) -> Iterator[Owner]:
    """The user's classes that a function defines. Two of one name cannot be told apart."""
    local = [cls for cls in dict.fromkeys(map(type, instances)) if "<locals>" in cls.__qualname__]
    uses = Counter(map(names.label_of, local))
    for cls in local:
        module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        if uses[names.label_of(cls)] == 1 and is_users(module):
            yield from of_class(cls)


def received(actor_type: type) -> Iterator[Owner]:
    """In a worker, the classes that came by value, and the globals that came with them."""
    for cls in worker_process.received_classes():
        written = actor_classes.user_class(cls)
        # Ray makes a subclass for each `ActorClass`, and only the actor's own can be changed.
        if not is_watched(written.__module__) or cls not in (written, actor_type):
            continue
        spaces = [each for each in worker_main.namespaces([cls]) if is_users(each)]
        yield from of_class(cls, copy=True)
        for space in spaces if cls is written else ():
            module = space["__name__"]
            yield Owner(f"{module}@{names.qualname_of(cls)}", space, is_copy=True)
            yield from defined_in(module, space, copy=True)


def functions_in(values: Iterable[Any]) -> Iterator[FunctionType]:
    """Those among `values`, and the methods of the classes among them, and what they wrap."""
    for value in list(values):
        value = actor_classes.written(value)
        members = vars(value).values() if issubclass(type(value), type) else [value]
        for member in list(members):
            if type(member) in (staticmethod, classmethod):
                member = member.__func__
            elif type(member) is property:
                member = member.fget
            if type(member) is FunctionType:
                yield member
                if type(inner := inspect.unwrap(member)) is FunctionType:
                    yield inner


def _has_variables(function: FunctionType, module: str) -> bool:
    """Attributes, a closure or a default that can change, as a counter might be kept in."""
    home = function.__globals__
    # A function from another module counts if it was made there for this one.
    if home.get("__name__") != module and (
        "<locals>" not in function.__code__.co_qualname
        or not is_users(home)
        or any(each is function for each in list(home.values()))
    ):
        return False
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    mutable = any(
        not isinstance(each, tuple) and type(each) not in SCALARS and not is_code(each)
        for each in defaults
    )
    names = (*vars(function), *function.__code__.co_freevars)
    names_itself = function.__name__ in function.__code__.co_names  # As in `f.calls = 0`.
    return mutable or names_itself or any(not name.startswith("__") for name in names)
