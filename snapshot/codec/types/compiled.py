"""Reads back the arguments of `torch.compile`, so that a load can make the same call."""

import inspect
import sys
from functools import partial
from types import FunctionType
from typing import Any


def call_of(function: Any) -> tuple[Any, tuple[Any, ...]] | None:
    """The reduction of a function that `torch.compile` returned. None for any other."""
    if type(function) is not FunctionType:
        return None
    # `functools.wraps` copies attributes to other functions, and so torch marks its own by id.
    if vars(function).get("_torchdynamo_wrapper_id") != id(function):
        return None
    options = options_of(inspect.getclosurevars(function).nonlocals.get("self"))
    if options is None:
        return None
    inner = vars(function)["_torchdynamo_orig_callable"]
    if type(inner) is FunctionType and inner.__code__.co_qualname == "wrap_inline.<locals>.inner":
        inner = vars(inner)["__wrapped__"]
    return partial(sys.modules["torch"].compile, **options), (inner,)


def options_of(context: Any) -> dict[str, Any] | None:
    """The keywords behind one of Dynamo's contexts. None if `torch.compile` has not made it."""
    torch = sys.modules["torch"]
    layers: list[Any] = [getattr(context, "callback", None)]
    while hasattr(layers[-1], "_torchdynamo_orig_backend"):
        layers.append(layers[-1]._torchdynamo_orig_backend)
    backend = layers[-1]
    options: dict[str, Any]
    if type(backend) is torch._TorchCompileInductorWrapper:
        options = {"backend": "inductor", "options": dict(backend.config)}
    elif type(backend) is torch._TorchCompileWrapper:
        is_listed = backend.compiler_name in torch.compiler.list_backends(exclude_tags=())
        by_name = is_listed and torch._dynamo.lookup_backend(backend.compiler_name)
        is_by_name = by_name is backend.compiler_fn
        options = {"backend": backend.compiler_name if is_by_name else backend.compiler_fn}
        options |= backend.kwargs
    else:
        return None
    if guard_filter := getattr(getattr(context, "_hooks", None), "guard_filter_fn", None):
        options["options"] = {**options.get("options", {}), "guard_filter_fn": guard_filter}
    limits = (getattr(layer, "_recompile_limit", None) for layer in layers)
    rare = {
        "name": getattr(backend, "name", None),
        "recompile_limit": next(filter(None, limits), None),
        "isolate_recompiles": getattr(context, "_isolate_recompiles_id", -1) >= 0,
        "dynamic_shapes": getattr(context, "_dynamic_shapes", None),
    }
    options |= {"fullgraph": context.fullgraph, "dynamic": backend.dynamic}
    return options | {name: value for name, value in rare.items() if value}
