"""Saves the functions that JAX has wrapped as code, and not as the insides of the wrapper."""

import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax

from snapshot.stream_format import stream
from snapshot.stream_format.stream import Reduction

_JIT_OPTIONS = ("static_argnums", "static_argnames", "donate_argnums", "donate_argnames")
_JIT_OPTIONS += ("device", "backend", "keep_unused", "inline")  # type: ignore[assignment]


def reducer_for(cls: type) -> Callable[[Any], Reduction] | None:
    if cls.__name__ == "PjitFunction":
        return lambda function: _global_name(function) or _reduce_jitted(function)
    if cls.__name__ in ("custom_jvp", "custom_vjp"):
        return lambda function: _global_name(function) or function.__reduce_ex__(stream.PROTOCOL)
    return None


def _global_name(function: Any) -> str | None:
    """A wrapper borrows the name of its function, which need not stand for the wrapper."""
    name = getattr(function, "__qualname__", "")
    module = sys.modules.get(getattr(function, "__module__", ""))
    found = reduce(lambda holder, part: getattr(holder, part, None), name.split("."), module)
    return name if found is function else None


def _reduce_jitted(function: Any) -> Reduction:
    """As the call of `jax.jit` that made it."""
    info = getattr(function, "_jit_info", None)
    if info is None:  # JAX's own pickling has made it, or another version of JAX.
        return function.__reduce_ex__(stream.PROTOCOL)
    options = {name: getattr(info, name) for name in _JIT_OPTIONS}
    options["compiler_options"] = dict(info.compiler_options_kvs)
    options = {name: value for name, value in options.items() if value}
    for side in ("in", "out"):
        shardings = getattr(info, f"{side}_shardings_leaves")
        layouts = getattr(info, f"{side}_layouts_leaves")
        unspecified = [type(each).__name__ == "UnspecifiedValue" for each in shardings]
        if any(each is not None for each in layouts):
            return function.__reduce_ex__(stream.PROTOCOL)
        if not all(unspecified):
            tree = getattr(info, f"{side}_shardings_treedef")
            options[f"{side}_shardings"] = tree.unflatten(shardings)
    return partial(jax.jit, **options), (function._fun,)
