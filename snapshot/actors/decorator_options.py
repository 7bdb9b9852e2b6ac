"""`changed-options`: an actor resumes with its recorded options, and its decorator has others."""

import functools
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ray.actor import ActorClass, ActorHandle

from snapshot.actors import class_registry
from snapshot.actors.options import to_plain
from snapshot.core.catalog import Kind, Node
from snapshot.core.notices import CHANGED_OPTIONS
from snapshot.errors import Notice
from snapshot.ray_compat import actor_creation, actor_handles

Options = dict[str, Any]

_OF_THE_CLASS = {"concurrency_groups"}
_inherited: dict[bytes, Options] = {}
"""By the id of a restored actor, what an earlier decorator said of the options that it kept."""


class DecoratorOptions:
    """What the decorators of today's code say, for one save or one load."""

    def __init__(self) -> None:
        self._today = functools.cache(_look_up)

    def recorded(self, node: Node, identity: Any) -> Node:
        """The node of a save, with its decorator's options."""
        if node.kind is not Kind.ACTOR:
            return node
        if (today := self._today(node.class_name, bool(node.declared))) is None:
            return node
        return replace(node, decorator=today | _inherited.get(identity, {}))

    def notices(self, node: Node, handle: ActorHandle, given: Mapping[str, Any]) -> list[Notice]:
        """For an actor that has been started from `node`, with `given` as its `actor_options`."""
        then, today = node.decorator, self._today(node.class_name, bool(node.declared))
        if then is None or today is None:
            return []
        stale = [
            name
            for name in sorted(node.options.keys() & {*then, *today} - given.keys())
            if today.get(name) not in (then.get(name), node.options[name])
            and _came_from_decorator(node, name, then.get(name))
        ]
        if not stale:
            return []
        _inherited[actor_handles.actor_id(handle)] = {name: then.get(name) for name in stale}
        kept = ", ".join(f"{name}={node.options[name]!r}" for name in stale)
        wanted = {name: today.get(name) for name in stale}
        class_name = node.class_name.rpartition(":")[2]
        reason = (
            f"keeps its saved {kept}, though the decorator of {class_name} has changed: "
            f"to follow it, load with actor_options={wanted}"
        )
        return [Notice(node.path, class_name, reason, CHANGED_OPTIONS)]


def _came_from_decorator(node: Node, name: str, then: object) -> bool:
    """And not from `.options()`. A plain actor reports CPUs even if nobody asked for any."""
    if name == "num_cpus" and then is None and not node.declared:
        return bool(node.options[name] == 0)
    return bool(node.options[name] == then)


def _look_up(class_name: str, is_declared: bool) -> Options | None:
    """None unless one decorator can be told to be the class's. Nothing is imported."""
    with suppress(Exception):
        module, _, qualname = class_name.partition(":")
        named: Any = sys.modules.get(module)
        for part in qualname.split("."):
            named = getattr(named, "__dict__", {}).get(part)
        found = class_registry.known().get(class_name) if is_declared else named
        if not isinstance(found, ActorClass) or len(class_registry.siblings(found)) > is_declared:
            return None
        options = to_plain(actor_creation.default_options(found))
        # A load decorates a class itself, without options, if the program has not yet.
        if found is named or options.keys() - _OF_THE_CLASS - {"max_restarts"}:
            return {name: value for name, value in options.items() if name not in _OF_THE_CLASS}
    return None
