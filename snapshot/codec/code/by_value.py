"""Saves the code that has no name (lambdas, closures and local classes), and loads all code."""

import marshal
import sys
import weakref
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from registry.module_dicts import is_module_dict
from snapshot.codec.code import frame_cells, namespaces, sentinels, short_lived
from snapshot.codec.code.names import MAIN, key_of, nameless
from snapshot.codec.code.resolve import Bindings, foreign_bytecode
from snapshot.codec.jax_x64 import never_narrowing
from snapshot.codec.program_section import NAMESPACE_KEY, ProgramRequest
from snapshot.core import bytecode
from snapshot.errors import RestoreError
from snapshot.ray_compat import actor_classes, by_value_classes
from snapshot.stream_format import stream
from snapshot.stream_format.header import PYTHON, Header

_GLOBAL_READS = frozenset(
    {"LOAD_GLOBAL", "LOAD_NAME", "DELETE_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS"}
)
_FUNCTION_FIELDS = ("__name__", "__qualname__", "__module__", "__doc__")
_FUNCTION_FIELDS += ("__defaults__", "__kwdefaults__", "__annotations__")  # type: ignore[assignment]

_global_names: "weakref.WeakKeyDictionary[CodeType, tuple[str, ...]]" = weakref.WeakKeyDictionary()


class CodeReducer:
    """Reduces the nameless code of one stream."""

    def __init__(self, header: Header, watched: Mapping[int, str], held: Collection[int]) -> None:
        self.cut_off: set[int] = set()
        """The ids of the namespaces of `exec` of which a function has taken only what it reads."""
        self._header = header
        self._watched, self._held = watched, held
        self._namespaces: dict[int, dict[str, Any]] = {}

    def function(self, function: FunctionType) -> tuple[Any, ...]:
        key = f"{function.__module__}:{function.__qualname__}@{function.__code__.co_firstlineno}"
        self._header.bytecode.add((key, PYTHON))
        name = function.__globals__.get("__name__")
        captured: dict[str, Any] = {}
        namespace: Any
        if name != MAIN and is_module_dict(function.__globals__):
            namespace = sys.modules[function.__globals__["__name__"]]
        elif id(function.__globals__) in self._held:
            namespace = function.__globals__
        else:
            # The main script's globals are not there in an actor, or in another script.
            namespace = self._namespaces.setdefault(id(function.__globals__), {"__name__": name})
            if id(function.__globals__) in self._watched:
                namespace[NAMESPACE_KEY] = self._watched[id(function.__globals__)]
            elif namespaces.is_of_exec(function):
                self.cut_off.add(id(function.__globals__))
            captured = _used_globals(function)
        state = {field: getattr(function, field) for field in _FUNCTION_FIELDS}
        args: tuple[Any, ...]
        args = (key, marshal.dumps(function.__code__, 2), namespace, function.__closure__)
        if (frame := frame_cells.current.get()) and (shared := frame.shared_with(function)):
            args += (shared,)
        rest = (state, vars(function), captured, _submodules(function, captured))
        return stream.filled(stream.function, args, stream.fill_function, rest)

    def code(self, code: CodeType) -> tuple[Any, ...]:
        key = f"<code>:{code.co_qualname}@{code.co_firstlineno}"
        self._header.bytecode.add((key, PYTHON))
        return stream.code, (key, marshal.dumps(code, 2))


def reduce_cell(cell: CellType) -> tuple[Any, ...]:
    try:
        return stream.filled(stream.cell, (), stream.fill_cell, (cell.cell_contents,))
    except ValueError:  # The variable has not been assigned yet.
        return stream.cell, ()


def reduce_partial(call: partial[Any]) -> tuple[Any, ...]:
    """Its `__dict__` is `None` until something asks for it, which is no change."""
    return partial, (call.func,), (call.func, call.args, call.keywords, vars(call) or None)


def reduce_class(cls: type, header: Header) -> tuple[Any, ...]:
    """Leaves the many quirks of classes (enums, ABCs, generics, slots) to cloudpickle."""
    kind, token, skeleton, state = by_value_classes.take_apart(cls)
    # cloudpickle misses the slots whose names are mangled, and the new class has none to find.
    state = ({name: each for name, each in state[0].items() if not _is_slot(each, cls)}, *state[1:])
    key = key_of(cls)
    nameless.add(cls)
    header.bytecode.add((key, ""))
    args = (key, kind, token, *skeleton)
    return stream.filled(stream.local_class, args, stream.fill_class, state)


def _is_slot(member: object, cls: type) -> bool:
    return type(member) is MemberDescriptorType and member.__objclass__ is cls


def _empty_class(key: str, kind: str, token: str, skeleton: tuple[Any, ...]) -> type:
    cls = by_value_classes.make_empty(kind, token, skeleton)
    cls.__qualname__ = key.partition(":")[2].partition("@")[0]
    nameless.add(cls)
    short_lived.loaded_by_value[id(cls)] = cls
    return cls


def _used_globals(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    if code not in _global_names:
        instructions = (
            i for part in bytecode.with_inner(code) for i in bytecode.instructions(part)
        )
        _global_names[code] = tuple(i.argval for i in instructions if i.opname in _GLOBAL_READS)
    known = function.__globals__
    return {name: known[name] for name in _global_names[code] if name in known}


def _submodules(function: FunctionType, captured: dict[str, Any]) -> list[ModuleType]:
    """Those that the function reaches through a package, as in `concurrent.futures.wait`."""
    words = sorted(
        {word for part in bytecode.with_inner(function.__code__) for word in part.co_names}
    )
    held = [*captured.values(), *(function.__defaults__ or ())]
    held += (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has not been assigned yet.
            held.append(cell.cell_contents)
    found = [value for value in held if isinstance(value, ModuleType)]
    direct = len(found)
    for package in found:
        inner = (sys.modules.get(f"{package.__name__}.{word}") for word in words)
        found.extend(module for module in inner if module is not None and module not in found)
    return found[direct:]


class CodeBuilder:
    """The stream's constructors for code, whether it was saved by name or by value."""

    def __init__(
        self, header: Header, bindings: Bindings, into: object, program: ProgramRequest
    ) -> None:
        self._program = program
        self._live_globals: set[int] = set()
        self._header, self._bindings, self._into = header, bindings, into
        self._finished: dict[int, Any] = {}
        """Code that was not made here, and so must not be filled."""

    def named(self, name: str, maker: Any = None, args: tuple[Any, ...] = ()) -> Any:
        try:
            return never_narrowing(name, self._bindings.lookup(name))
        except RestoreError:
            if maker is None:
                raise
        return maker(*args)

    def function(
        self, key: str, code: bytes, namespace: Any, closure: Any, shared: Collection[str] = ()
    ) -> Any:
        """`shared` are the names in the closure that were variables of the loop's function."""
        if key in self._bindings.objects:
            return self._finish(self._bindings.objects[key])
        names = vars(namespace) if isinstance(namespace, ModuleType) else namespace
        # In a resume it reads the program's own globals again, and not a copy that would go stale.
        if NAMESPACE_KEY in names and (live := self._program.find_namespace(names[NAMESPACE_KEY])):
            self._live_globals.add(id(names := live))
        compiled = self.code(key, code)
        if shared and (frame := frame_cells.current.get()):
            closure = frame.closure_for(compiled, closure, shared)
        function = FunctionType(compiled, names, closure=closure)
        short_lived.loaded_by_value[id(function)] = function
        return function

    def fill_function(self, function: Any, saved: tuple[Any, ...]) -> None:
        if id(function) not in self._finished:
            fields, attributes, captured, _ = saved
            for field, value in fields.items():
                setattr(function, field, value)
            vars(function).update(attributes)
            if id(function.__globals__) in self._live_globals:
                captured = {k: v for k, v in captured.items() if k not in function.__globals__}
            function.__globals__.update(captured)

    def code(self, key: str, code: bytes) -> Any:
        if key in self._bindings.objects:
            return self._bindings.objects[key]
        if self._header.python != PYTHON:
            raise RestoreError(f"{key} was {foreign_bytecode(self._header.python)}")
        return marshal.loads(code)

    def cell(self) -> CellType:
        return CellType()

    def fill_cell(self, cell: CellType, saved: tuple[Any]) -> None:
        (cell.cell_contents,) = saved

    def local_class(self, key: str, kind: str, token: str, *args: Any) -> type:
        known = self._bindings.objects.get(key) or by_value_classes.with_id(token)
        return _empty_class(key, kind, token, args) if known is None else self._finish(known)

    def fill_class(self, cls: type, saved: tuple[Any, ...]) -> None:
        if id(cls) not in self._finished:
            by_value_classes.fill(cls, saved)

    def ray_subclass(self, cls: type) -> type:
        return actor_classes.subclass_of(cls, preferred=type(self._into))

    actor_method = staticmethod(actor_classes.bound_as_ray_does)

    def sentinel(self, name: str | None) -> object:
        return sentinels.find(name, self._bindings)

    def _finish(self, code: Any) -> Any:
        self._finished[id(code)] = code
        return code
