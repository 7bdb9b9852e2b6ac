"""The attributes that a class's `__init__` always sets, read from its bytecode."""

import dataclasses
import dis
import functools
import inspect
import sys
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from registry.type_names import module_of
from snapshot.ray_compat import actor_classes

_ENDS = ("RETURN_VALUE", "RETURN_CONST")
_NO_NEXT = (*_ENDS, "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")
_JUMPS = frozenset(dis.hasjrel)
_CALL = "()"
"""Follows the name of a method that is called on the instance."""


def always_set(cls: type) -> list[str]:
    """Sorted. With what the methods that it always calls set, and the `__init__` of its bases."""
    with suppress(Exception):
        cls = actor_classes.user_class(cls)
        names = _set_by(cls, "__init__", set())
        if dataclasses.is_dataclass(cls) and vars(cls)["__dataclass_params__"].frozen:
            names |= {field.name for field in dataclasses.fields(cls) if field.init}
        return sorted(names)
    return []


def _set_by(cls: Any, method: str, seen: set[str]) -> set[str]:
    names: set[str] = set()
    seen.add(method)
    for base in cls.__mro__:
        if method not in vars(base):
            continue
        function = inspect.unwrap(vars(base)[method])
        if type(function) is not FunctionType or module_of(base) in sys.stdlib_module_names:
            break
        for effect in _effects(function.__code__):
            if not effect.endswith(_CALL):
                names.add(effect)
            elif (called := effect.removesuffix(_CALL)) not in seen:
                names |= _set_by(cls, called, seen)
        if method not in function.__code__.co_names:  # It does not call its base's.
            break
    return names


@functools.lru_cache(maxsize=4096)
def _effects(code: CodeType) -> frozenset[str]:
    """What is done to the first argument on every way from the start to a `return`."""
    if not code.co_argcount:
        return frozenset()
    bytecode: Any = dis.Bytecode(code)
    steps, handlers = list(bytecode), bytecode.exception_entries
    places = {step.offset: place for place, step in enumerate(steps)}
    on_self = _on_first_argument(steps, code.co_varnames[0])
    before: dict[int, frozenset[str]] = {0: frozenset()}
    pending = {0}

    def go_to(place: int, done: frozenset[str]) -> None:
        if place not in before or not before[place] <= done:
            before[place] = before.get(place, done) & done
            pending.add(place)

    while pending:
        pending.remove(place := min(pending))
        step, done = steps[place], before[place]
        for handler in handlers:
            if handler.start <= step.offset < handler.end:
                go_to(places[handler.target], done)
        if place in on_self:
            done = _after(step, done)
        if step.opcode in _JUMPS:
            go_to(places[step.argval], done)
        if not step.opname.startswith(_NO_NEXT) and place + 1 < len(steps):
            go_to(place + 1, done)
    ends = [done for place, done in before.items() if steps[place].opname in _ENDS]
    return frozenset.intersection(*ends) if ends else frozenset()


def _on_first_argument(steps: list[dis.Instruction], name: str) -> set[int]:
    """The places of the instructions that find it on top of the stack."""
    places, is_on_top = set(), False
    for place, step in enumerate(steps):
        if is_on_top:
            places.add(place)
        if step.opname != "EXTENDED_ARG":
            loads = "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF"
            loaded = step.argval[-1] if loads and type(step.argval) is tuple else step.argval
            is_on_top = loads and loaded == name
    return places


def _after(step: dis.Instruction, done: frozenset[str]) -> frozenset[str]:
    if step.opname == "STORE_ATTR":
        return done | {step.argval}
    if step.opname == "DELETE_ATTR":
        return done - {step.argval}
    is_flagged = sys.version_info >= (3, 12) and step.opname == "LOAD_ATTR" and (step.arg or 0) & 1
    return done | {step.argval + _CALL} if step.opname == "LOAD_METHOD" or is_flagged else done
