"""Loads a snapshot that has more than its root: finds the code, restores, and enables recovery."""

from typing import Any

from ray.actor import ActorHandle
from ray.util.placement_group import PlacementGroup

from snapshot import codec
from snapshot.actors import class_registry
from snapshot.actors.class_lookup import find_code
from snapshot.actors.options import own_options
from snapshot.actors.recovery.records import LiveNodes
from snapshot.actors.restore import ordering
from snapshot.actors.restore.coordinator import Restore
from snapshot.actors.restore.reuse import KeptActors
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program.restoring import Destination


def load_graph(source: LoadSource, options: LoadOptions, destination: Destination) -> codec.Decoded:
    needed = list(ordering.heights(source.catalog, 0))
    code = find_code(source.catalog, needed, options.renames, destination.baseline is not None)
    restore = Restore(source, options, code, destination=destination)
    if destination.root is not None and destination.survivors is None:
        live = codec.Overwrite(destination.root, in_place=destination.instance is not None)
        restore.reuse = KeptActors(live.links(), _describe, destination.pairing)
        del live

    def announce() -> None:
        if source.locator:
            live = LiveNodes(
                source.catalog, restore.built, lambda _: restore.code, options.map_location
            )
            live.publish(source.locator)

    return restore.run(announce=announce)


def _describe(instance: object) -> tuple[str, dict[str, Any], dict[str, object]]:
    links = codec.Overwrite(instance, in_place=True).links()
    held = {
        path: each for path, each in links.items() if isinstance(each, ActorHandle | PlacementGroup)
    }
    return class_registry.own_name(instance), own_options(), held
