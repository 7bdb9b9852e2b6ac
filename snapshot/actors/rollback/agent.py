"""The actor's side of a rollback: it says whether it is at rest, and whether it can be reset."""

import asyncio
import os
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import ray

from snapshot.actors import transfer
from snapshot.actors.options import group_of, own_options
from snapshot.actors.runtime.incoming import is_rays_thread
from snapshot.actors.runtime.state import runtime
from snapshot.actors.save.nodes import Link, encode_node
from snapshot.core.catalog import Kind
from snapshot.core.notices import PACKAGE_FOLDER
from snapshot.program import owners, process_group, rollback
from snapshot.program.baseline import Baseline
from snapshot.ray_compat import this_worker

_NOT_THE_USERS = (PACKAGE_FOLDER, os.path.dirname(ray.__file__) + os.sep)


@dataclass(frozen=True)
class Report:
    """What one actor says of itself."""

    is_busy: bool
    """It runs a call, or has started a call or a task that is unfinished."""
    objection: str | None = None
    """Why it has to be started again."""
    links: list[Link] = field(default_factory=list)
    is_rank: bool = field(default_factory=process_group.is_member)


def report(
    instance: Any,
    header: Mapping[str, Any],
    settings: transfer.EncodeEnvironment,
    exclusions: tuple[str, ...],
) -> Report:
    """`header` is that of its part in the snapshot."""
    with runtime.frozen(), settings.applied():
        calls, by_ray = runtime.calls(), list(_running_methods(type(instance)))
        if any(call.loops for call in calls) or not all(by_ray):
            return Report(False, "runs a thread or a task of its own")
        if calls or by_ray or _has_unfinished_tasks():
            return Report(True)
        baseline = runtime.program_baseline(instance, exclusions)
        links = held_by(instance, baseline, in_place=True)
        if group := group_of(own_options()):
            links.append(Link((Kind.PLACEMENT_GROUP, group), ""))
        if not (baseline.is_off or rollback.can_roll_back(baseline, header)):
            return Report(False, "has changed a global or a class attribute", links)
        return Report(False, None, links)


def _has_unfinished_tasks() -> bool:
    return bool(
        runtime.outgoing.tasks()
        or this_worker.unfinished_tasks(list(runtime.latest_tasks))
        or this_worker.has_passed_refs_to_unfinished_tasks()
    )


def held_by(obj: object, baseline: Baseline | None, in_place: bool = False) -> list[Link]:
    """The actors and placement groups that it holds, or the program state beside it does."""
    links = encode_node(obj, baseline, in_place=in_place).links
    return [link for link in links if link.key[0] in (Kind.ACTOR, Kind.PLACEMENT_GROUP)]


def _running_methods(cls: type) -> Iterator[bool]:
    """For each other thread or task that is inside one of its methods, whether Ray started that."""
    methods = {
        function.__code__
        for function in owners.functions_in(cls.__mro__)
        if not function.__code__.co_filename.startswith(_NOT_THE_USERS)
    }
    frames, threads = sys._current_frames(), {t.ident: t for t in threading.enumerate()}
    del frames[threading.get_ident()]
    for ident, top in frames.items():
        if any(frame.f_code in methods for frame, _ in traceback.walk_stack(top)):
            yield ident not in threads or is_rays_thread(threads[ident])
    if loop := this_worker.own_event_loop():
        for task in asyncio.all_tasks(loop):
            codes = list(_awaiting(task.get_coro()))
            if not methods.isdisjoint(codes):
                yield codes[0] not in methods


def _awaiting(coroutine: Any) -> Iterator[CodeType]:
    """Outermost first."""
    while hasattr(coroutine, "cr_code"):
        yield coroutine.cr_code
        coroutine = coroutine.cr_await
