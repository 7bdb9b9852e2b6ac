"""Takes state from a source and gives it to a target, be each in this process or an actor."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from registry import index, products
from snapshot import codec
from snapshot.api import trainables
from snapshot.api.copy_state import in_process
from snapshot.core import deadline
from snapshot.core.process_groups import Membership
from snapshot.core.reseeding import with_reseed
from snapshot.errors import Problem, SnapshotError
from snapshot.program import process_group


@dataclass(frozen=True)
class StateCopy:
    """A copy of one source's state, on its way to a target."""

    state: Any
    """A `Frozen`, or the ref of one: from actor to actor it does not pass through the caller."""
    links: dict[int, tuple[str, object]]
    """The path and value of each actor or shared object in it, by its number as an external."""
    problems: Sequence[Problem]
    losses: Sequence[Problem]
    membership: Membership | None = None
    """For an actor, its place in a torch process group."""


def is_actor(obj: object) -> bool:
    return "ray" in sys.modules and isinstance(obj, sys.modules["ray"].actor.ActorHandle)


def identity(obj: Any) -> Hashable:
    """Equal for two handles of one actor, and two views of one shared object."""
    if is_actor(obj):
        return obj
    return _shared_identity(obj) or id(obj)


def kind(obj: Any) -> str:
    """The name of its class. Ray and recipes make several classes under one name."""
    if not is_actor(obj):
        return type(obj).__name__
    from snapshot.ray_compat import (
        actor_handles,
    )

    return actor_handles.class_name_of(obj).rpartition(".")[2]


def can_overwrite(link: object) -> bool:
    return is_actor(link) or products.state_rule(link) is not None


def take(source: object, generators: bool) -> StateCopy:
    """A copy of the state of `source`, and with `generators` of its process's."""
    if is_actor(source):
        return _inside(source, _take_and_put, generators)
    return _take(source, generators)


def links_of(target: object) -> dict[str, object]:
    """The actors and shared objects that `target` holds, by path."""
    return _inside(target, _links_by_path) if is_actor(target) else _links_by_path(target)


def membership_of(actor: object) -> Membership | None:
    return _inside(actor, _membership)


def _membership(instance: object) -> Membership | None:
    return process_group.membership()


def give(
    target: object,
    taken: StateCopy,
    replacements: dict[int, object],
    reseed: tuple[int, str] | None,
) -> None:
    state = taken.state
    if is_actor(target) and isinstance(state, codec.Frozen):
        state = _put(state)
    if is_actor(target):
        _inside(target, _give, [state], replacements, reseed)
    else:
        _give(target, [state], replacements, reseed)


def _shared_identity(obj: object) -> str | None:
    adapter = index.adapter_for(type(obj))
    return f"{adapter.key}:{adapter.identity(obj)}" if adapter and adapter.identity else None


def _take(source: object, generators: bool) -> StateCopy:
    frozen = in_process.take(source, generators)
    links = {
        number: (frozen.external_paths[number], value)
        for number, value in enumerate(frozen.externals)
        if is_actor(value) or _shared_identity(value)
    }
    return StateCopy(frozen, links, frozen.problems, frozen.losses)


def _take_and_put(source: object, generators: bool) -> StateCopy:
    taken = _take(source, generators)
    return replace(taken, state=_put(taken.state), membership=process_group.membership())


def _put(frozen: codec.Frozen) -> Any:
    from snapshot.actors.transfer import PackedState

    return sys.modules["ray"].put(PackedState(frozen))


def _links_by_path(target: object) -> dict[str, object]:
    found = in_process.survey(target).items()
    return {path: value for path, value in found if is_actor(value) or _shared_identity(value)}


def _give(
    target: object,
    boxed: list[Any],
    replacements: dict[int, object],
    reseed: tuple[int, str] | None,
) -> None:
    (frozen,) = boxed
    if not isinstance(frozen, codec.Frozen):
        frozen = sys.modules["ray"].get(frozen, timeout=deadline.TIMEOUT.get())
    externals = [replacements.get(i, value) for i, value in enumerate(frozen.externals)]
    header = with_reseed(frozen.header, *reseed) if reseed else frozen.header
    with trainables.keeping_config(target):
        in_process.overwrite(target, replace(frozen, externals=externals, header=header))


def _inside(handle: Any, function: Callable[..., Any], *args: Any) -> Any:
    from snapshot.actors import transfer

    name = kind(handle)
    try:
        return transfer.run_inside({name: handle}, function, {name: args})[name]
    except sys.modules["ray"].exceptions.RayActorError as error:
        raise SnapshotError(f"the actor {name} has died: {error}") from error
