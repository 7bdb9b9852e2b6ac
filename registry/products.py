"""Which recipe built an object, and from what."""

import functools
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from registry import index
from registry.arguments import Call
from registry.rules import Recipe, Rule

UNTRACEABLE = frozenset(
    {type(None), bool, int, float, str, bytes, bytearray, tuple, list, dict, set, frozenset}
)
"""Pickle writes instances of exactly these types without asking, so no rule can cover them."""

# Classes and functions carry their origin themselves, so it reaches an actor along with them.
_MARK = "__snapshot_origin__"


@dataclass(frozen=True)
class Origin:
    """The recipe and the call that built one product."""

    recipe: Recipe
    call: Call
    inner: "Origin | None"
    """Set when the factory passed on the product of another recipe."""


tracked: dict[int, Origin] = {}
"""The origins of all live products but classes and functions, by `id`."""
_watchers: dict[int, "weakref.ref[Any]"] = {}
_pinned: dict[int, object] = {}
"""Products that allow no weak reference. They are held, or their `id` could be used again."""


def factory_of(recipe: Recipe) -> Callable[..., Any]:
    """The function that users call in place of the recipe's own factory."""

    @functools.wraps(recipe.factory, updated=())
    def factory(*args: Any, **kwargs: Any) -> Any:
        return build(recipe, args, kwargs)

    vars(factory)["__recipe__"] = (recipe, factory)
    return factory


def recipe_behind(function: object) -> Recipe | None:
    """The inverse of `factory_of`."""
    return _own_mark(function, "__recipe__")


def build(recipe: Recipe, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the factory, and remember where its product came from."""
    call = Call.record(args, kwargs)
    product = recipe.factory(*args, **kwargs)
    if type(product) in UNTRACEABLE:
        raise TypeError(
            f"recipe {recipe.key} returned a plain {type(product).__name__}, which cannot be told "
            "from any other: return an instance of a class, or give each member its own recipe"
        )
    inner = origin_of(product)
    while inner is not None and inner.recipe.key == recipe.key:
        inner = inner.inner
    _track(product, Origin(recipe, call, inner))
    return product


def origin_of(obj: object) -> Origin | None:
    return tracked.get(id(obj)) or _own_mark(obj, _MARK)


def rule_for(obj: object) -> Rule | None:
    """The recipe or adapter that holds the state of `obj`, or else the recipe that built it."""
    index.wake()
    return (
        state_rule(obj) or getattr(origin_of(obj), "recipe", None) or index.adapter_for(type(obj))
    )


def state_rule(obj: object) -> Rule | None:
    """The rule that can capture `obj` and overwrite it in place."""
    origin = origin_of(obj)
    while origin is not None:
        if origin.recipe.get_state is not None:
            return origin.recipe
        origin = origin.inner
    adapter = index.adapter_for(type(obj))
    return adapter if adapter is not None and adapter.set_state is not None else None


def sweep() -> None:
    """Let go of the pinned products that nothing else refers to."""
    for key in list(_pinned):
        # One reference is the table's, and one is the argument's.
        if sys.getrefcount(_pinned.get(key)) <= 2:
            tracked.pop(key, None)
            _pinned.pop(key, None)


def _own_mark(obj: object, name: str) -> Any:
    if not issubclass(type(obj), type | FunctionType):
        return None
    # `functools.wraps` and `dataclass(slots=True)` copy marks to objects that they are not about.
    value, owner = vars(obj).get(name, (None, None))
    return value if owner is obj else None


def _track(product: Any, origin: Origin) -> None:
    key = id(product)
    if isinstance(product, type | FunctionType):
        module = sys.modules.get(product.__module__)
        if getattr(module, product.__qualname__, None) is not product:
            setattr(product, _MARK, (origin, product))
            return
        if origin.recipe.get_state is None:
            return  # The factory only chose among things that have names of their own.
    try:
        _watchers[key] = weakref.ref(product, functools.partial(_forget, key, tracked, _watchers))
    except TypeError:
        # At powers of two, so that building many products takes linear time.
        if len(_pinned) < 64 or len(_pinned).bit_count() == 1:
            sweep()
        _pinned[key] = product
    tracked[key] = origin


def _forget(key: int, origins: dict[int, Origin], watchers: dict[int, Any], _: object) -> None:
    # The tables are arguments because this may run at exit, once the globals are gone.
    origins.pop(key, None)
    watchers.pop(key, None)
