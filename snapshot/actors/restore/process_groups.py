"""Joins the ranks of each torch process group again, before any of them reads its state."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ray

from snapshot.actors.runtime.state import runtime
from snapshot.core.catalog import Catalog
from snapshot.core.process_groups import KEY, Ranks, by_group
from snapshot.errors import ROOT, Notice, RestoreError
from snapshot.pipeline.source import LoadOptions
from snapshot.program import process, process_group

InActors = Callable[..., dict[int, Any]]
"""Runs one phase: takes its name, the nodes, a function, and a maker of each argument."""

_REMEDY = "Use store.run, which starts all the ranks again"


def groups_among(catalog: Catalog, actors: Iterable[int]) -> list[Ranks[int]]:
    return by_group((number, catalog.nodes[number].settings.get(KEY)) for number in actors)


class ProcessGroups:
    """Those that the actors of one restore were ranks of."""

    def __init__(self, catalog: Catalog, actors: Iterable[int], is_recovery: bool) -> None:
        self._nodes = catalog.nodes
        groups = groups_among(catalog, actors)
        self._hosts = {n: each.first for each in groups if each.is_whole for n in each.members}
        self._partial = [each for each in groups if not each.is_whole]
        if is_recovery and self._partial:
            path, gap = self._nodes[self._partial[0].first].path, self._partial[0].gap()
            raise RestoreError(f"{path} cannot come back as {gap}. {_REMEDY}")

    def __contains__(self, number: int) -> bool:
        return number in self._hosts

    def notices(self) -> list[Notice]:
        notices = []
        for group in self._partial:
            node = self._nodes[group.first]
            reason = (
                f"is loaded as {group.gap()}. The group is not joined again, so the ranks would "
                "train apart: save and load all of them together"
            )
            notices.append(Notice(node.path or ROOT, "", reason, "partial-group", certain=True))
        return notices

    def join(self, in_actors: InActors, options: LoadOptions) -> None:
        """Live ranks join anew too: their group may be broken, or be another than the saved one."""

        def settings(number: int) -> Mapping[str, Any]:
            return self._nodes[number].settings

        if self._hosts:
            phase = "preparing to join a process group"
            addresses = in_actors(
                phase, self._hosts, _prepare, settings, lambda _: options.map_location
            )
            in_actors(
                "joining a process group",
                self._hosts,
                _join,
                settings,
                lambda number: addresses[self._hosts[number]],
                lambda _: options.timeout,
            )


def _prepare(
    instance: Any, settings: Mapping[str, Any], map_location: Any
) -> process_group.Address | None:
    """`before_restore` is first, since a back end reads the environment as its group forms."""
    with runtime.frozen():
        runtime.started += 1
        name = type(instance).__name__
        runtime.fault = runtime.fault or f"{name} is unusable until a load into it succeeds"
        process_group.leave()
        runtime.applied = process.enter_actor(instance, settings, map_location)
        is_host = settings[KEY]["rank"] == 0
        return process_group.host(ray.util.get_node_ip_address()) if is_host else None


def _join(
    instance: Any,
    settings: Mapping[str, Any],
    address: process_group.Address,
    timeout: float | None,
) -> None:
    process_group.join(settings[KEY], address, timeout, settings.get("variables", ()))


def join_alone(settings: Mapping[str, Any], timeout: float | None) -> None:
    """For an actor that Ray has restarted. Its fellow ranks cannot be asked to take it back."""
    if (saved := settings.get(KEY)) is None:
        return
    if (size := saved["world_size"]) > 1:
        raise RestoreError(
            f"it is rank {saved['rank']} of a process group of {size}, which it cannot join again "
            f"alone. {_REMEDY}"
        )
    _join(None, settings, process_group.host(ray.util.get_node_ip_address()), timeout)
