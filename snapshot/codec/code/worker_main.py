"""Code that has come to a Ray worker by value: the main script's, and that of actor classes.

Its functions run in copies of their module's globals. Each pickle that brings some makes a copy of
its own, while a class is one class however often it comes.
"""

import inspect
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from snapshot.codec.code.identity import is_same_function
from snapshot.ray_compat import worker_process


def namespaces(classes: Iterable[type] | None = None) -> list[dict[str, Any]]:
    """The copies of globals in which the methods of those classes run, or of these alone."""
    found = (getattr(inspect.unwrap(method), "__globals__", {}) for method in _methods(classes))
    return [each for each in {id(each): each for each in found}.values() if _is_copy(each)]


def find_global(name: str) -> Any:
    """In the oldest copy that has `module:key`. None if none does."""
    module, _, key = name.partition(":")
    holding = (each for each in namespaces() if each["__name__"] == module and key in each)
    return next(holding, {}).get(key)


def with_own_functions(objects: dict[str, Any]) -> dict[str, Any]:
    """Exchange functions that have just arrived for those that the worker's classes use.

    A second copy would be unequal to the first, and would not see its globals change.
    """
    if not any(type(obj) in (FunctionType, MethodType) for obj in objects.values()):
        return objects
    own: dict[str, list[FunctionType]] = {}
    in_globals = (value for namespace in namespaces() for value in list(namespace.values()))
    for function in (*_methods(), *_functions_among(in_globals)):
        own.setdefault(function.__qualname__, []).append(function)

    def exchanged(obj: Any) -> Any:
        if type(obj) is MethodType:
            return MethodType(exchanged(obj.__func__), obj.__self__)
        candidates = own.get(obj.__qualname__, []) if type(obj) is FunctionType else []
        return next((each for each in candidates if is_same_function(each, obj)), obj)

    return {name: exchanged(obj) for name, obj in objects.items()}


def _methods(classes: Iterable[type] | None = None) -> Iterator[FunctionType]:
    return _functions_among(
        member
        for cls in classes or worker_process.received_classes()
        for member in list(vars(cls).values())
    )


def _functions_among(members: Iterable[Any]) -> Iterator[FunctionType]:
    for member in members:
        function = member.__func__ if type(member) in (staticmethod, classmethod) else member
        if type(function) is FunctionType:
            yield function


def _is_copy(namespace: dict[str, Any]) -> bool:
    name = namespace.get("__name__")
    return name is not None and getattr(sys.modules.get(name), "__dict__", None) is not namespace
