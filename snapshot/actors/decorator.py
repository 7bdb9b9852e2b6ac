"""`@snapshot.actor`."""

import inspect
from collections.abc import Iterable
from typing import Any

import ray
from ray.actor import ActorClass

from registry.declarations import declare
from snapshot.actors import class_registry, constructor
from snapshot.actors.recovery import restart
from snapshot.actors.runtime import control, method_wrappers
from snapshot.core.catalog import Node
from snapshot.ray_compat import (
    actor_creation,
)

_plain: dict[int, tuple[Any, ActorClass]] = {}
"""By the id of a plain class, which is kept with it, its restorable twin."""


def actor(
    cls: Any = None,
    /,
    *,
    transient: Iterable[str] = (),
    version: int | None = None,
    recover: bool = False,
    **ray_options: Any,
) -> Any:
    """Stand in place of `@ray.remote`, for an actor that is saved under a consistent cut.

    Works bare, with arguments, or called on another package's class, which is left unchanged.

    Args:
        transient: Attributes that are not saved. They are `None` until `after_restore` runs.
        version: The version of the saved attributes, 1 by default. See `migrate_state`.
        recover: When Ray restarts the actor, refill it from the newest snapshot. The other
            actors are not rolled back. `max_restarts` then defaults to no limit.
        ray_options: As for `ray.remote`.
    """

    names = (transient,) if isinstance(transient, str) else tuple(transient)

    def decorate(cls: Any) -> ActorClass:
        options = {"max_restarts": -1} if recover else {}
        if isinstance(cls, ActorClass):
            options |= actor_creation.default_options(cls)
        elif not inspect.isclass(cls):
            raise TypeError(f"snapshot.actor takes a class, not {cls!r}")
        subclass = constructor.subclass_of(cls)
        declare(subclass, names, version)
        plain = method_wrappers.track_methods(subclass)
        setattr(subclass, control.METHOD, control.control_method(actor_creation.is_async(subclass)))
        subclass.__snapshot_actor__ = class_registry.ActorDeclaration(names, version, bool(recover))
        if recover:
            setattr(subclass, class_registry.RECOVERY_MARK, lambda self: True)
        actor_class = constructor.remote_class(
            subclass, options | ray_options, restart.recover if recover else None
        )
        method_wrappers.untrack_own_calls(subclass, plain)
        class_registry.register(actor_class, made_from=cls)
        return actor_class

    return decorate if cls is None else decorate(cls)


def restorable(found: Any, node: Node) -> ActorClass:
    """An `ActorClass` that can start empty, for what a saved class name leads to today."""
    if isinstance(found, ActorClass) and control.is_registered(found):
        return found
    groups = node.options.get("concurrency_groups")
    options = {"concurrency_groups": groups} if groups else {}
    if node.declared and not isinstance(found, ActorClass):
        return actor(found, **node.declared, **options)  # The call was in code that has not run.
    # A plain actor stays plain: tracking its calls would make a save wait for those that block.
    if id(found) not in _plain:
        if isinstance(found, ActorClass):
            options = actor_creation.default_options(found)
        _plain[id(found)] = found, constructor.remote_class(constructor.subclass_of(found), options)
    return _plain[id(found)][1]


def as_actor_class(found: Any, node: Node) -> ActorClass:
    """What to put in place of an `ActorClass` that a saved object held."""
    if isinstance(found, ActorClass):
        return found
    if node.declared:
        return actor(found, **node.declared, **node.options)
    return ray.remote(**node.options)(found) if node.options else ray.remote(found)
