"""Actor classes by name. A snapshot stores the name, and today's code supplies the class."""

import functools
import weakref
from dataclasses import dataclass

import ray
from ray.actor import ActorClass, ActorHandle

from snapshot.ray_compat import (
    actor_classes,
    actor_creation,
    actor_handles,
)

RECOVERY_MARK = "__snapshot_recovers__"
"""A method that only marks its class: a handle shows a class's methods and nothing else."""

_registered: dict[str, dict[str, ActorClass]] = {}
"""By name and then by arguments, those made from the newest class of that name, oldest first."""
_replaced: "weakref.WeakSet[type]" = weakref.WeakSet()
"""Ray's subclasses of the actor classes that were passed to `snapshot.actor`."""
_received: list[weakref.ref[ActorClass]] = []


@dataclass(frozen=True)
class ActorDeclaration:
    """What `@snapshot.actor` notes on a class, as `__snapshot_actor__`."""

    transient: tuple[str, ...]
    version: int | None
    recover: bool

    @property
    def declared(self) -> dict[str, object]:
        """The decorator's own arguments."""
        return {"transient": list(self.transient), "version": self.version, "recover": self.recover}


def actor_declaration(subject: object) -> ActorDeclaration | None:
    """Of an instance or an `ActorClass`."""
    return getattr(type(subject), "__snapshot_actor__", None)


def recovers(handle: ActorHandle) -> bool:
    return hasattr(handle, RECOVERY_MARK)


def name_of(actor_class: ActorClass) -> str:
    module = actor_classes.user_class(actor_class).__module__
    return f"{module}:{actor_handles.class_name_of(actor_class)}"


def own_name(instance: object) -> str:
    """In an actor, where Ray has renamed its own subclass's module after the script's file."""
    return f"{actor_classes.user_class(type(instance)).__module__}:{_own_qualname()}"


@functools.cache
def _own_qualname() -> str:
    """A class that came by value has lost its `__qualname__`, but the handle has it."""
    return actor_handles.class_name_of(ray.get_runtime_context().current_actor)


def register(actor_class: ActorClass, made_from: object) -> None:
    name, written = name_of(actor_class), actor_classes.user_class(actor_class)
    if name not in _registered or actor_classes.user_class(_newest(name)) is not written:
        _registered[name] = {}
    settings = repr((declared_by(actor_class), actor_creation.default_options(actor_class)))
    _registered[name].pop(settings, None)
    _registered[name][settings] = actor_class
    if isinstance(made_from, ActorClass):
        _replaced.add(actor_creation.instantiated_class(made_from))


def _newest(name: str) -> ActorClass:
    return next(reversed(_registered[name].values()))


def declared_by(actor_class: ActorClass) -> dict[str, object]:
    declaration = actor_declaration(actor_class)
    return declaration.declared if declaration else {}


def received(actor_class: ActorClass) -> None:
    """Note a class that is being unpickled, and so cannot tell its name yet."""
    _received.append(weakref.ref(actor_class))


def known() -> dict[str, object]:
    """The classes that an import would not find, or would find undecorated. The newest wins."""
    written = map(actor_classes.user_class, actor_creation.classes_given_to_ray())
    local = {f"{c.__module__}:{c.__qualname__}": c for c in written if "<locals>" in c.__qualname__}
    sent = {name_of(cls): cls for cls in _alive_received()}
    return {**local, **sent, **{name: _newest(name) for name in _registered}}


def siblings(actor_class: ActorClass) -> list[ActorClass]:
    """All that `snapshot.actor` has made from the same class, oldest first."""
    written = actor_classes.user_class(actor_class)
    made = [*_alive_received(), *_registered.get(name_of(actor_class), {}).values()]
    return [each for each in made if actor_classes.user_class(each) is written]


def has_plain_actor_class(written: type) -> bool:
    """Whether `ray.remote` has been applied to it, and not just `snapshot.actor`."""
    made = (
        cls
        for cls in actor_creation.classes_given_to_ray()
        if actor_classes.user_class(cls) is written
    )
    return any(not hasattr(cls, "__snapshot_actor__") and cls not in _replaced for cls in made)


def _alive_received() -> list[ActorClass]:
    _received[:] = [ref for ref in _received if ref() is not None]
    return [cls for ref in _received if (cls := ref()) is not None]
