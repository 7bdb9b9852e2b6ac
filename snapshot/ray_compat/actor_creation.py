"""How Ray makes an `ActorClass`, checks its options and starts an actor from it."""

from collections.abc import Callable
from typing import Any

import ray
from ray.actor import ActorClass, ActorHandle

from snapshot.ray_compat import probe

TRACING_KEYWORD = "_ray_trace_ctx"
"""With tracing on, Ray adds this to the arguments of a constructor."""


def actor_subclass(cls: type) -> type:
    """The subclass that `ray.remote` would make of `cls`, and accepts in its place."""
    return ray.actor._modify_class(cls)


def instantiated_class(actor_class: ActorClass) -> type:
    return actor_class.__ray_metadata__.modified_class


def default_options(remote: Any) -> dict[str, Any]:
    """Those given to `ray.remote`, for an `ActorClass` or a `RemoteFunction`."""
    return dict(remote._default_options)


def classes_given_to_ray() -> list[type]:
    """Ray's subclass for each class that `ray.remote` has met in this process, oldest first."""
    return [derived.__bases__[-1] for derived in ActorClass.__subclasses__()]


def intercept_creation(actor_class: ActorClass, create: Callable[..., ActorHandle]) -> None:
    """Send `.remote()` and `.options().remote()` through `create(args=, kwargs=, **options)`."""
    actor_class._remote = create


def create_actor(
    actor_class: ActorClass, args: Any, kwargs: dict[str, Any], options: dict[str, Any]
) -> ActorHandle:
    return ActorClass._remote(actor_class, args=args, kwargs=kwargs, **options)


def is_async(cls: type) -> bool:
    return probe.module("ray._private.async_compat").has_async_methods(cls)


def has_concurrency_groups(cls: type) -> bool:
    methods = (getattr(cls, name, None) for name in dir(cls))
    return any(hasattr(method, "__ray_concurrency_group__") for method in methods)


def decorate_calls(wrapper: Any, decorator_around: Callable[[Any], object]) -> None:
    """Have Ray send the calls of a method through `decorator_around(its earlier one or None)`."""
    vars(wrapper).pop("__ray_tracing_wrapped__", None)  # Copied from the method that it wraps.
    earlier = getattr(wrapper, "__ray_invocation_decorator__", None)
    wrapper.__ray_invocation_decorator__ = decorator_around(earlier)


def check_options(options: dict[str, Any]) -> None:
    probe.module("ray._common.ray_option_utils").validate_actor_options(options, in_options=True)


def resources_of(options: dict[str, Any]) -> dict[str, float]:
    """What an actor with these options holds for its life."""
    resources = probe.module("ray._common.utils").resources_from_ray_options(options)
    resources.pop("object_store_memory", None)
    if resources.keys() - {"memory"}:
        resources.setdefault("CPU", 1)
    return {name: amount for name, amount in resources.items() if amount}
