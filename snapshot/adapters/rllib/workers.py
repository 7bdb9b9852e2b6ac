"""Moves the state of RLlib's own actors, its env runners and learners, to and from their group.

They are plain Ray actors, which only their group knows how to start.
"""

import time
from collections.abc import Mapping
from typing import Any

import ray

import registry
from snapshot import codec
from snapshot.actors import transfer
from snapshot.actors.transfer import Parcel
from snapshot.core import deadline
from snapshot.errors import BusyError, RestoreError

_RELEASE_SECONDS = 10.0
"""How long actors that were just killed get to give their resources back."""


def capture(actors: Mapping[int, Any], noun: str) -> dict[int, codec.Frozen]:
    """The attributes and global generators of each actor, once its earlier calls are done."""
    adapters = transfer.pack_adapters()
    calls = {key: actor.__ray_call__.remote(_freeze, adapters) for key, actor in actors.items()}
    try:
        return _gather(calls, noun)
    except ray.exceptions.RayActorError as error:
        raise registry.Refusal(
            f"one {noun} has died, and its state with it: call train(), which replaces it, and "
            f"save again ({error})"
        ) from error


def fill(actors: Mapping[int, Any], states: Mapping[int, codec.Frozen], noun: str) -> None:
    """The inverse of `capture`."""
    calls = {key: actors[key].__ray_call__.remote(_thaw, Parcel(states[key])) for key in actors}
    try:
        _gather(calls, noun)
    except (BusyError, ray.exceptions.RayError) as error:
        raise RestoreError(f"an RLlib {noun} could not be restored: {error}") from error


def check_room(count: int, each: Mapping[str, float], noun: str) -> None:
    """Fail unless `count` actors fit now. Ray would leave them waiting for good."""
    if not ray.is_initialized():
        ray.init()  # As RLlib does when it builds an algorithm.
    if ray.util.get_current_placement_group() is not None:
        return  # RLlib draws on the group's bundles, which the cluster counts as taken.
    needed = {name: count * amount for name, amount in each.items() if amount}
    give_up = time.monotonic() + min(_RELEASE_SECONDS, deadline.TIMEOUT.get() or _RELEASE_SECONDS)
    while True:
        free, total = ray.available_resources(), ray.cluster_resources()
        short = [name for name, amount in needed.items() if free.get(name, 0) < amount]
        if not short:
            return
        if time.monotonic() > give_up or any(total.get(name, 0) < needed[name] for name in short):
            lacks = (f"{needed[name]:g} {name} ({free.get(name, 0):g} free)" for name in short)
            raise RestoreError(f"{count} RLlib {noun}s need {', '.join(lacks)}")
        time.sleep(0.1)


def _gather(calls: Mapping[int, Any], noun: str) -> dict[int, Any]:
    timeout = deadline.TIMEOUT.get()
    waiting = list(calls.values())
    while waiting:
        done, waiting = ray.wait(waiting, timeout=timeout)
        if not done:
            late = ", ".join(str(key) for key, call in calls.items() if call in waiting)
            raise BusyError(f"{noun} {late} did not answer in {timeout} s")
    return dict(zip(calls, ray.get(list(calls.values())), strict=True))


def _freeze(worker: Any, adapters: Any) -> Parcel:
    transfer.install_adapters(adapters)
    return Parcel(codec.freeze(worker, in_place=True, generators=True, strict=False))


def _thaw(worker: Any, state: codec.Frozen) -> None:
    state.thaw(into=worker)
