"""`into=`: which live actors and placement groups a restore keeps, and need not start anew."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray.actor import ActorHandle
from ray.util.placement_group import PlacementGroup

from snapshot.actors import transfer
from snapshot.actors.options import UNSET, group_of, to_plain, without_trial_credentials
from snapshot.core import paths
from snapshot.core.catalog import Catalog, Kind
from snapshot.errors import ROOT, BusyError, RestoreError
from snapshot.program.origins import Pairing
from snapshot.ray_compat import actor_handles, gcs, this_worker

Describe = Callable[[Any], tuple[str, dict[str, Any], dict[str, object]]]
"""Runs in an actor. Gives its class's name, its options, and the links in its state by path."""


@dataclass(frozen=True, eq=False)
class ReachedActor:
    """An actor that the destination reaches."""

    path: str
    handle: ActorHandle
    class_name: str
    options: dict[str, Any]


class KeptActors:
    """The live actors and groups that are not matched with a node yet."""

    def __init__(self, links: Mapping[str, object], describe: Describe, pairing: Pairing) -> None:
        self._pairing = pairing
        self._dropped = set(pairing.dropped_links).intersection(links.values())
        """A caller that holds such a handle must not find another member's state behind it."""
        self.actors: list[ReachedActor] = []
        self._groups: dict[str, dict[str, Any] | None] = {}
        self._group_paths: dict[str, str] = {}
        self.kept: dict[int, Any] = {}
        """The handle or the group that stands for each node that is matched."""
        seen = {this_worker.own_actor_id()}
        while links:
            wave = {}
            for path, link in links.items():
                if isinstance(link, PlacementGroup):
                    self._note_group(link.id.hex(), path)
                elif isinstance(link, ActorHandle) and actor_handles.actor_id(link) not in seen:
                    seen.add(actor_handles.actor_id(link))
                    if ray.is_initialized() and actor_handles.of_this_cluster(link):
                        wave[path] = link
            links = self._ask(wave, describe)

    def _ask(self, wave: dict[str, ActorHandle], describe: Describe) -> dict[str, object]:
        try:
            named = {path or ROOT: handle for path, handle in wave.items()}
            replies = transfer.run_inside(named, describe, even_if_lost=True).values()
        except BusyError as error:
            raise RestoreError(
                f"an actor can be refilled only while it is idle, and {error}"
            ) from None
        links: dict[str, object] = {}
        for (path, handle), reply in zip(wave.items(), replies, strict=True):
            if reply is not None:
                class_name, options, inner = reply
                self.actors.append(ReachedActor(path, handle, class_name, options))
                links |= {paths.join(path, at): link for at, link in inner.items()}
                if group := group_of(options):
                    self._note_group(group, path)
        return links

    def _note_group(self, group: str, path: str) -> None:
        if group not in self._groups:
            self._groups[group] = gcs.placement_group_options(bytes.fromhex(group))
            self._group_paths[group] = path

    def match(
        self,
        catalog: Catalog,
        wanted: Mapping[int, str],
        fits: Callable[[int, ReachedActor], bool],
        *,
        anywhere: bool,
    ) -> None:
        """Give each wanted node a live one that has its origin, path or name, or any one."""
        for number, path in wanted.items():
            node = catalog.nodes[number]
            if node.kind is Kind.PLACEMENT_GROUP and number not in self.kept:
                for group, options in list(self._groups.items()):
                    is_there = anywhere or self._group_paths[group] == path or node.options["name"]
                    if is_there and options == dict(node.options):
                        self.kept[number] = gcs.placement_group(bytes.fromhex(group))
                        del self._groups[group]
                        break
        by_handle = {actor.handle: actor for actor in self.actors}
        for number in wanted.keys() & self._pairing.links.keys() - self.kept.keys():
            first = by_handle.get(self._pairing.links[number])
            if first in self.actors and fits(number, first):
                self.kept[number] = first.handle
                self.actors.remove(first)
        free = [actor for actor in self.actors if actor.handle not in self._dropped]
        by_path = {actor.path: actor for actor in free}
        for number, path in wanted.items():
            node = catalog.nodes[number]
            if node.kind is Kind.ACTOR and number not in self.kept:
                near = [by_path[path]] if by_path.get(path) in free else []
                others = free if anywhere or node.options.get("name") else []
                if actor := next((each for each in (*near, *others) if fits(number, each)), None):
                    self.kept[number] = actor.handle
                    self.actors.remove(actor)
                    free.remove(actor)

    def same_options(self, wanted: Mapping[str, Any], live: Mapping[str, Any]) -> bool:
        """`wanted` names its placement group by node, and `live` by id."""
        ours, theirs = _comparable(wanted), _comparable(live)
        if isinstance(group := group_of(ours), int):
            if group not in self.kept:
                return False
            ours["scheduling_strategy"]["placement_group"] = self.kept[group].id.hex()
        return ours == theirs


def _comparable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is not set, and without a node's id, which ends with its cluster."""
    plain = without_trial_credentials(to_plain(options))
    if isinstance(strategy := plain.get("scheduling_strategy"), dict):
        strategy.pop("node_id", None)
        strategy.pop("capture_child_tasks", None)
    return {
        name: value for name, value in plain.items() if value not in (None, {}, UNSET.get(name))
    }
