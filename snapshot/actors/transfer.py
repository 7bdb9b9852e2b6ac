"""Moves code and state into and out of another process, outside a snapshot's own graph.

`copy_state` and the adapters for RLlib's actors and for environments in subprocesses all use it.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import ray
from ray.actor import ActorHandle

import registry
from snapshot import codec
from snapshot.actors.runtime import control
from snapshot.actors.runtime.state import runtime
from snapshot.core.deadline import TIMEOUT, Deadline, limit
from snapshot.errors import BusyError, RestoreError, SnapshotError, SnapshotWarning
from snapshot.program import process
from snapshot.ray_compat import actor_handles, by_value_classes, gcs, pickling

_RETRY_SECONDS = 0.002


@dataclass(frozen=True)
class PackedCode:
    """Classes and functions on their way by value.

    Unpickled plainly where a class is known already, they would reset that class's attributes.
    """

    data: bytes

    @classmethod
    def of(cls, code: object) -> Self:
        return cls(pickling.dumps_code(code))

    def unpack(self) -> Any:
        return pickling.loads_keeping_classes(self.data)


@dataclass(frozen=True)
class PackedState:
    """Unpickles as its `Frozen`, whose code travels as `PackedCode`."""

    frozen: codec.Frozen

    def __reduce__(self) -> tuple[Any, ...]:
        externals = list(self.frozen.externals)
        classes = {i: value for i, value in enumerate(externals) if isinstance(value, type)}
        # Handles and refs stay outside the bytes, where Ray can count them.
        others = [None if i in classes else value for i, value in enumerate(externals)]
        bare = replace(self.frozen, bindings=codec.Bindings(), externals=others)
        return _unpack_state, (bare, PackedCode.of((self.frozen.bindings, classes)))


def _unpack_state(frozen: codec.Frozen, code: PackedCode) -> codec.Frozen:
    bindings, classes = code.unpack()
    externals = [classes.get(i, value) for i, value in enumerate(frozen.externals)]
    return replace(frozen, bindings=bindings, externals=externals)


@dataclass(frozen=True)
class EncodeEnvironment:
    """What another process needs to encode as this one would: the deadline, and its adapters."""

    timeout: float | None
    adapters: dict[str, tuple[str, str, PackedCode]]
    """By key: the module and the name of the class that each adapts, and the adapter."""

    @classmethod
    def here(cls) -> Self:
        adapters = {}
        for adapter in registry.user_adapters():
            try:
                packed = PackedCode.of(adapter)
            except Exception as error:
                message = f"the adapter {adapter.key} cannot be sent to actors: {error}"
                warnings.warn(message, SnapshotWarning, stacklevel=2)
            else:
                adapters[adapter.key] = adapter.cls.__module__, adapter.cls.__name__, packed
        return cls(TIMEOUT.get(), adapters)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Installs the adapters whose class is known here: others would only import libraries."""
        installed = {adapter.key for adapter in registry.user_adapters()}
        if missing := [each for key, each in self.adapters.items() if key not in installed]:
            received = {(cls.__module__, cls.__name__) for cls in by_value_classes.tracked()}
            for module, name, packed in missing:
                if (module != "__main__" and module in sys.modules) or (module, name) in received:
                    packed.unpack()
        with limit(self.timeout):
            yield


def get_states(actors: Mapping[str, ActorHandle]) -> dict[str, codec.Frozen]:
    """The attributes, the global generators and the process settings of each actor."""
    return run_inside(actors, _freeze)


def set_states(actors: Mapping[str, ActorHandle], states: Mapping[str, codec.Frozen]) -> None:
    """The inverse of `get_states`."""
    run_inside(actors, _thaw, {name: (PackedState(states[name]),) for name in actors})


def _freeze(instance: object) -> PackedState:
    frozen = codec.freeze(instance, in_place=True, generators=True, strict=False)
    header = {**frozen.header, "settings": process.capture(instance)}
    return PackedState(replace(frozen, header=header))


def _thaw(instance: object, state: codec.Frozen) -> None:
    arrival = process.take_on(state.header.get("settings", {}), state.map_location)
    state.thaw(into=instance)
    process.report(arrival.notices())


def run_inside(
    actors: Mapping[str, ActorHandle],
    function: Callable[..., Any],
    arguments: Mapping[str, tuple[Any, ...]] | None = None,
    *,
    even_if_lost: bool = False,
) -> dict[str, Any]:
    """Run `function(instance, *arguments[name])` in all the actors, each while it serves no call.

    The keys name the actors in errors. Ray's error for a dead actor passes through, unless
    `even_if_lost`: then its result is None, and one that has lost its state is served too.
    """
    settings = EncodeEnvironment.here()
    deadline = Deadline(settings.timeout)
    results: dict[str, Any] = {}
    calls: dict[ray.ObjectRef, str] = {}
    while left := [name for name in actors if name not in results]:
        if deadline.expired:
            for call in calls:
                ray.cancel(call)
            raise _still_busy({name: actors[name] for name in left}, deadline)
        # Async and threaded actors keep no order, so this process's earlier calls go first.
        busy = runtime.outgoing.unfinished()
        for name in left:
            if name not in calls.values() and actor_handles.actor_id(actors[name]) not in busy:
                args = arguments[name] if arguments else ()
                calls[
                    control.send(actors[name], _when_idle, settings, even_if_lost, function, *args)
                ] = name
        seconds = min(deadline.seconds, 0.1) if len(calls) == len(left) else _RETRY_SECONDS
        for call in ray.wait(list(calls), timeout=seconds)[0] if calls else ():
            name = calls.pop(call)
            if outcome := _result_of(call, even_if_lost):
                (results[name],) = outcome
                deadline.touch()
        if len(calls) + len(results) < len(actors):
            time.sleep(_RETRY_SECONDS)
    return {name: results[name] for name in actors}


def _result_of(call: ray.ObjectRef, even_if_lost: bool) -> Any:
    try:
        return ray.get(call)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, SnapshotError | TypeError):
            raise error.cause from None
        raise
    except ray.exceptions.RayActorError:
        if even_if_lost:
            return (None,)
        raise


def _still_busy(actors: Mapping[str, ActorHandle], deadline: Deadline) -> BusyError:
    running = gcs.running_methods()
    lines = (
        f"{name} was still running "
        f"{', '.join(running.get(actor_handles.actor_id(actor), ['a call']))} after {deadline}"
        for name, actor in actors.items()
    )
    return BusyError("\n".join(lines))


def _when_idle(
    instance: Any,
    settings: EncodeEnvironment,
    even_if_lost: bool,
    function: Callable[..., Any],
    *args: Any,
) -> tuple[Any, ...]:
    with runtime.frozen(), settings.applied():
        if runtime.fault and not even_if_lost:
            raise RestoreError(runtime.fault)
        if runtime.calls():
            return ()
        runtime.started += 1  # It may change the state, so a cut under way must notice.
        return (function(instance, *args),)
