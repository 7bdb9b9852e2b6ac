"""Writes code, and the few instances that stand for themselves, by name."""

import copyreg
import functools
import inspect
import operator
import os
import random
import sys
from collections.abc import Collection
from dataclasses import MISSING
from enum import Enum, Flag
from types import FunctionType, MethodType, ModuleType
from typing import Any

from registry import Refusal, products
from snapshot.codec.code import names, short_lived
from snapshot.codec.code.name_check import NameClaim
from snapshot.codec.code.resolve import Bindings
from snapshot.ray_compat import actor_classes, worker_process
from snapshot.stream_format import stream
from snapshot.stream_format.calls import Call
from snapshot.stream_format.header import Header
from snapshot.stream_format.stream import Reduction

CONSTANTS = {
    random.Random: "random:_inst",
    type(MISSING): "dataclasses:MISSING",
    type(os.environ): "os:environ",
}
"""By type, the one instance that belongs to the process."""


def metaclass_reducer(cls: type) -> Any:
    return None if type(cls) is type else copyreg.dispatch_table.get(type(cls))


class NameReducer:
    """Notes in the header each name that one stream uses."""

    def __init__(self, header: Header, bindings: Bindings, by_value: Collection[NameClaim]) -> None:
        self.claims: set[NameClaim] = set()
        self._header = header
        self._bindings = bindings
        self._by_value = by_value

    def name_of(self, obj: Any, qualname: str | None = None) -> str | None:
        name = names.name_of(obj, qualname)
        if name is not None and short_lived.is_gone_at_resume(name, obj):
            return None
        if name is None or not (names.is_of_main(name) and worker_process.is_worker()):
            return name
        claim, earlier = NameClaim.of(name, obj), self._bindings.objects.get(name, obj)
        if claim in self._by_value or claim.layers != NameClaim.of(name, earlier).layers:
            return None
        self.claims.add(claim)
        return name

    def named(self, name: str, obj: object) -> Reduction:
        self._header.names.add(name)
        if names.is_of_main(name):
            self._bindings.objects[name] = obj
        return stream.named, (name,)

    def named_class(self, name: str, cls: type) -> Reduction:
        """A metaclass may pickle its classes as calls, as DEAP's does: they need not exist yet."""
        if (reducer := metaclass_reducer(cls)) is None:
            return self.named(name, cls)
        if type(reduction := reducer(cls)) is str:
            return self.named(name, cls)
        if len(reduction) > 2:
            return reduction
        if names.is_of_main(name):
            self._bindings.objects[name] = cls
        return stream.named, (name, *reduction)

    def constant(self, obj: Any, qualname: str) -> Reduction:
        """For a value that reduces to a string, which is its name in its module."""
        name = self.name_of(obj, qualname)
        if name is None and hasattr(obj, "cache_info"):
            raise Refusal(
                "the entries of a functools cache cannot be read: list it in transient= and wrap "
                "the function again in after_restore(), or keep the entries in a dict"
            )
        if name is None:
            raise Refusal(f"it says that it is the global {qualname!r}, and is not found there")
        return self.named(name, obj)

    def instance(self, obj: Any) -> Reduction:
        name = CONSTANTS[type(obj)]
        return (
            self.named(name, obj) if names.find(name) is obj else obj.__reduce_ex__(stream.PROTOCOL)
        )

    def module(self, module: ModuleType) -> Reduction:
        if sys.modules.get(module.__name__) is not module:  # No import finds it.
            members = {k: v for k, v in vars(module).items() if k != "__builtins__"}
            return stream.filled(
                stream.container, (type(module),), stream.fill_attributes, (members,)
            )
        self._header.names.add(f"{module.__name__}:")
        return stream.named, (f"{module.__name__}:",)

    def member(self, member: Enum) -> Reduction:
        """By name and not by value, since `auto()` renumbers the members after a new one."""
        cls, own_name = type(member), member._name_
        if cls.__members__.get(own_name) is member and not products.origin_of(cls):
            name = self.name_of(cls)
            if name and own_name.isidentifier() and getattr(cls, own_name, None) is member:
                return self.named(f"{name}.{own_name}", member)
        if isinstance(member, Flag) and cls.__members__.get(own_name) is not member:
            named = cls.__members__.values()
            parts = [m for m in named if m._value_ > 0 and not m._value_ & ~member._value_]
            singles = [part for part in parts if part._value_.bit_count() == 1]
            for some in (singles, parts):
                if functools.reduce(operator.or_, (m._value_ for m in some), 0) == member._value_:
                    return (functools.reduce, (operator.or_, some)) if some else (cls, (0,))
        return member.__reduce_ex__(stream.PROTOCOL)

    def method(self, method: MethodType) -> Reduction:
        """A class method goes by its class: no name stands for the function beneath it."""
        owner, attribute = method.__self__, getattr(method, "__name__", "")
        if reduction := self._method_of_actor(method, attribute):
            return reduction
        if isinstance(owner, type) and not products.origin_of(owner):
            name, found = self.name_of(owner), getattr(owner, attribute, None)
            if name is not None and type(found) is MethodType and found == method:
                return self.named(f"{name}.{attribute}", method)
        function, cls = method.__func__, type(owner)
        if type(function) is not FunctionType or self.name_of(function) is None:
            # One that a decorator, `exec` or compiled code made is still found through its class.
            if self.name_of(cls) and getattr(cls, attribute, None) is function:
                return MethodType, (Call(getattr, (cls, attribute)), owner)
            if type(function) is not FunctionType and getattr(owner, attribute, None) == method:
                return getattr, (owner, attribute)
        return MethodType, (function, owner)

    def _method_of_actor(self, method: MethodType, attribute: str) -> Reduction | None:
        """Goes past the wrappers that Ray's subclass has for the methods, to today's code."""
        owner = method.__self__
        if actor_classes.base_of(owner) is not None:
            is_found = getattr(owner, attribute, None) == method
            return (getattr, (owner, attribute)) if is_found else None
        if (base := actor_classes.base_of(type(owner))) is None:
            return None
        written = inspect.getattr_static(base, attribute, None)
        if not isinstance(written, FunctionType):
            return None
        if inspect.getattr_static(type(owner), attribute).__get__(owner) != method:
            return None
        if self.name_of(written):
            return stream.actor_method, (written, owner)
        return getattr, (owner, attribute)
