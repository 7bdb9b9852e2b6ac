"""How an actor starts: with its constructor, empty for a restore, or again after a crash."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.actor import ActorClass, ActorHandle

from snapshot.actors import class_registry
from snapshot.actors.options import to_plain
from snapshot.actors.runtime.state import runtime
from snapshot.errors import RestoreError
from snapshot.program.baseline import Baseline
from snapshot.ray_compat import (
    actor_classes,
    actor_creation,
    gcs,
    this_worker,
)

_KEYWORD = "_snapshot_start"
STATE_LOST = "crashed and was restarted, and its state is lost"

Recover = Callable[[Any], None]
"""Refills the instance of an actor that Ray has restarted."""


@dataclass(frozen=True)
class StartArgs:
    """A hidden argument of the constructor, since an actor cannot read its options back."""

    options: dict[str, Any]
    empty: bool = False


def subclass_of(cls: Any) -> Any:
    """The class that Ray will instantiate, made fit to exist without its state.

    Ray takes an actor's `repr` once it has started, and ends it if that raises.
    """
    subclass: Any = actor_creation.actor_subclass(actor_classes.user_class(cls))
    own_repr, own_getattr = subclass.__repr__, getattr(subclass, "__getattr__", None)

    def __repr__(self: Any) -> str:
        return type(self).__name__ if runtime.is_empty(self) else own_repr(self)

    def __getattr__(self: Any, name: str) -> Any:
        if runtime.is_empty(self) or own_getattr is None:
            raise AttributeError(name)
        return own_getattr(self, name)

    if own_repr is not object.__repr__:
        subclass.__repr__ = __repr__
    if own_getattr is not None:
        subclass.__getattr__ = __getattr__
    return subclass


def remote_class(
    subclass: Any, options: dict[str, Any], recover: Recover | None = None
) -> ActorClass:
    """`ray.remote`, for a class whose constructor is told how the actor is being started."""
    constructor = subclass.__init__
    signature = inspect.signature(constructor)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if _set_up(self, kwargs.pop(_KEYWORD, None), recover):
            constructor(self, *args, **kwargs)

    async def async_init(self: Any, *args: Any, **kwargs: Any) -> None:
        if _set_up(self, kwargs.pop(_KEYWORD, None), recover):
            await constructor(self, *args, **kwargs)

    subclass.__init__ = async_init if inspect.iscoroutinefunction(constructor) else __init__
    subclass.__init__.__name__ = "__init__"
    actor_class = ray.remote(**options)(subclass) if options else ray.remote(subclass)
    actor_creation.intercept_creation(actor_class, _Creator(actor_class, signature))
    return actor_class


class _Creator:
    """Stands in for `.remote()`, and adds the hidden `StartArgs` to each creation."""

    def __init__(self, actor_class: ActorClass, signature: inspect.Signature) -> None:
        self.actor_class, self.signature = actor_class, signature

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker that is sent the class can load its actors too."""
        vars(self).update(state)
        class_registry.received(self.actor_class)

    def __call__(self, args: Any = None, kwargs: Any = None, **options: Any) -> ActorHandle:
        args, kwargs = args or (), dict(kwargs or {})
        if _KEYWORD not in kwargs:  # With `get_if_exists`, Ray comes through here twice.
            # Ray sees only the wrapper's signature, so a wrong call is caught here, as early.
            kwargs.pop(actor_creation.TRACING_KEYWORD, None)
            self.signature.bind(None, *args, **kwargs)
            kwargs[_KEYWORD] = _start_args(self.actor_class, options)
        return actor_creation.create_actor(self.actor_class, args, kwargs, options)


def start_empty(actor_class: ActorClass, options: dict[str, Any]) -> ActorHandle:
    """Start an actor without running its constructor. It refuses calls until it is filled."""
    start = _start_args(actor_class, options, empty=True)
    return actor_class.options(**options).remote(**{_KEYWORD: start})


def _start_args(actor_class: ActorClass, options: dict[str, Any], empty: bool = False) -> StartArgs:
    groups = actor_creation.default_options(actor_class).get(
        "concurrency_groups"
    )  # Not in .options().
    return StartArgs(to_plain(options | ({"concurrency_groups": groups} if groups else {})), empty)


def _set_up(instance: Any, start: StartArgs | None, recover: Recover | None) -> bool:
    """Set this process up for its actor. Says whether the user's constructor should run."""
    if this_worker.own_actor_id() is None or runtime.instance is not None:
        return True  # A further, ordinary instance, as from `type(self)(...)`.
    runtime.instance, runtime.baseline = instance, Baseline(actor=instance)
    runtime.options = start.options if start else None
    name = type(instance).__name__
    may_restart = start is None or start.options.get("max_restarts")
    if may_restart and gcs.own_restarts():
        _restart(instance, name, recover)
        return False
    if start and start.empty:
        runtime.fault = f"{name} was called before its restore had filled it"
        return False
    return True


def _restart(instance: Any, name: str, recover: Recover | None) -> None:
    """Ray would run the constructor again, and the run would go on from nothing in silence."""
    declaration = class_registry.actor_declaration(instance)
    lost = f"{name} {STATE_LOST}"
    if declaration is None:
        runtime.fault = f"{lost}: a restored actor has no constructor arguments to start from"
        raise RestoreError(runtime.fault)
    if recover is None:
        runtime.fault = f"{lost}: load the run again, or declare @snapshot.actor(recover=True)"
        return
    try:
        recover(instance)
    except Exception as error:
        runtime.fault = f"{lost}: {error}"
