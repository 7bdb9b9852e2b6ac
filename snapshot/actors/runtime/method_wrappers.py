"""Wraps an actor class's methods, so that both ends of a call know that it is unfinished."""

import inspect
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from snapshot.actors.runtime.state import runtime
from snapshot.ray_compat import actor_classes, actor_creation, actor_handles

_NOT_CALLS = frozenset(
    {
        "__class_getitem__",
        "__del__",
        "__delattr__",
        "__getattr__",
        "__getattribute__",
        "__init__",
        "__init_subclass__",
        "__new__",
        "__setattr__",
        *actor_classes.LIFECYCLE_METHODS,
    }
)


class CalledByRay:
    """Gives Ray, which looks on the class, the tracked method, and `self.method` the plain one.

    So an actor's calls to itself cost nothing, and its own threads do not count as calls.
    """

    def __init__(self, tracked: Callable[..., Any], plain: Any) -> None:
        self.tracked, self.plain = tracked, plain

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self.tracked if instance is None else self.plain.__get__(instance, owner)


def track_methods(cls: type) -> dict[str, Any]:
    """Wrap the methods of `cls` in place. Returns the ordinary ones as they were, by name."""
    plain = {}
    for name, method in inspect.getmembers(cls, _is_method):
        if name in _NOT_CALLS:
            continue
        written = inspect.getattr_static(cls, name)
        if isinstance(written, staticmethod | classmethod):
            setattr(cls, name, type(written)(_tracked(name, written.__func__)))
        elif not inspect.ismethod(method):
            setattr(cls, name, _tracked(name, method))
            plain[name] = written
    return plain


def untrack_own_calls(cls: type, plain: dict[str, Any]) -> None:
    """Call after `ray.remote`, which replaces each method with a wrapper of its own."""
    for name, method in plain.items():
        setattr(cls, name, CalledByRay(getattr(cls, name), method))


def _is_method(value: object) -> bool:
    cython = type(value).__name__ == "cython_function_or_method"
    return inspect.isfunction(value) or inspect.ismethod(value) or cython


def _tracked(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    # Ray reads `@ray.method` options from the innermost function. The wrapper takes them over
    # and has no `__wrapped__`, which makes it the innermost and leaves the user's function alone.
    innermost = inspect.unwrap(method)
    wrapper = _wrap(name, method, innermost)
    wrapper.__dict__.update({**method.__dict__, **innermost.__dict__})
    wrapper.__dict__.pop("__wrapped__", None)
    for attribute in ("__name__", "__qualname__", "__doc__"):
        setattr(wrapper, attribute, getattr(method, attribute))
    wrapper.__signature__ = inspect.signature(innermost)
    actor_creation.decorate_calls(wrapper, lambda inner: CallTracker(name, inner))
    return wrapper


def _wrap(name: str, method: Callable[..., Any], innermost: Callable[..., Any]) -> Any:
    """Ray tells the four kinds of function apart, so each needs a wrapper of its own kind."""

    def function(*args: Any, **kwargs: Any) -> Any:
        if runtime.is_held():
            runtime.hold.wait()
        strand = runtime.enter(name)
        try:
            return method(*args, **kwargs)
        finally:
            runtime.leave(strand)

    def generator(*args: Any, **kwargs: Any) -> Any:
        if runtime.is_held():
            runtime.hold.wait()
        strand = runtime.enter(name)
        try:
            return (yield from method(*args, **kwargs))
        finally:
            runtime.leave(strand)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        if runtime.is_held():
            await runtime.hold.wait_on_loop()
        strand = runtime.enter(name)
        try:
            return await method(*args, **kwargs)
        finally:
            runtime.leave(strand)

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        if runtime.is_held():
            await runtime.hold.wait_on_loop()
        strand = runtime.enter(name)
        try:
            async with aclosing(method(*args, **kwargs)) as items:
                async for item in items:
                    yield item
        finally:
            runtime.leave(strand)

    if inspect.isasyncgenfunction(innermost):
        return async_generator
    if inspect.isgeneratorfunction(innermost):
        return generator
    return coroutine if inspect.iscoroutinefunction(method) else function


class CallTracker:
    """A method's invocation decorator: it runs in whichever process sends a call."""

    def __init__(self, method: str, inner: Callable[..., Any] | None) -> None:
        self.method, self.inner = method, inner

    def __call__(self, invocation: Callable[..., Any]) -> Callable[..., Any]:
        wants_nothing = actor_handles.demand_a_result(invocation)
        send = self.inner(invocation) if self.inner else invocation

        def tracked(args: Any, kwargs: Any) -> Any:
            result = send(args, kwargs)
            # A `get_state` that calls an actor changes nothing here.
            runtime.outgoing.record(result, self.method, changes_state=runtime.capturing is None)
            return None if wants_nothing else result

        return tracked
