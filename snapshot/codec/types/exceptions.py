"""Exceptions whose class has an `__init__` of its own, or slots.

Pickle calls the class with `args`, which are seldom what it takes. So none of the class's code
runs at a load, and all that it could have set is saved: also what lies outside `__dict__`.
"""

from contextlib import suppress
from types import FunctionType, MemberDescriptorType, MethodDescriptorType
from typing import Any

from snapshot.stream_format import stream
from snapshot.stream_format.stream import Reduction

_UNSET = object()


def needs_fields(cls: Any) -> bool:
    own_code = isinstance(cls.__init__, FunctionType) or isinstance(cls.__new__, FunctionType)
    return (
        issubclass(cls, BaseException)
        and not issubclass(cls, BaseExceptionGroup)
        and isinstance(cls.__reduce__, MethodDescriptorType)
        and cls.__reduce_ex__ is object.__reduce_ex__
        and (own_code or any(vars(base).get("__slots__") for base in cls.__mro__))
    )


def reduce(error: Any) -> Reduction:
    cls, args, *state = error.__reduce__()
    saved = (state[0] if state else None, _fields(error))
    return stream.filled(stream.exception, (cls, args), stream.fill_exception, saved)


def reduce_declared(error: Any, transient: frozenset[str]) -> Reduction:
    """With the fields set as it is made, since the last step belongs to its class's version."""
    cls, args, *state = error.__reduce__()
    fields = {name: value for name, value in _fields(error).items() if name not in transient}
    return stream.exception, (cls, args, fields), *state


def _descriptors(cls: type) -> dict[str, Any]:
    """Its slots, and the fields that built-in exceptions have, such as `errno` and `code`."""
    found = {
        name: member
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
        or (base, name) == (OSError, "characters_written")
    }
    del found["__suppress_context__"]
    return found | {"args": BaseException.args}


def _read(descriptor: Any, error: BaseException) -> object:
    try:
        return descriptor.__get__(error)
    except AttributeError:
        return _UNSET


def _fields(error: BaseException) -> dict[str, Any]:
    fields = {}
    for name, descriptor in _descriptors(type(error)).items():
        value = _read(descriptor, error)
        # Python itself notes there what lacked the attribute, which may be anything.
        is_foreign = descriptor is AttributeError.obj and not any(value is a for a in error.args)
        if not (is_foreign or value is _UNSET):
            fields[name] = value
    return fields


def make(cls: Any, args: tuple[Any, ...], fields: dict[str, Any] | None = None) -> BaseException:
    built_in = next(base for base in cls.__mro__ if not isinstance(base.__new__, FunctionType))
    error = built_in.__new__(cls)
    with suppress(TypeError):  # It never called its base with these. `fill` brings them.
        next(base for base in cls.__mro__ if base.__module__ == "builtins").__init__(error, *args)
    if fields:
        fill(error, None, fields)
    return error


def fill(error: Any, state: Any, fields: dict[str, Any]) -> None:
    descriptors = _descriptors(type(error))
    for name, value in fields.items():
        if name not in descriptors:
            vars(error)[name] = value
        elif _read(descriptors[name], error) is not value:  # A built-in field reads None if unset.
            descriptors[name].__set__(error, value)
    if state is None:
        return
    if type(error).__setstate__ is BaseException.__setstate__:
        # Past its `__setattr__`. An `ImportError` has its fields in this state too.
        fill(error, None, state)
    else:
        error.__setstate__(state)
