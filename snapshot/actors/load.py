"""Loads a snapshot that has more than its root: finds the code, restores, and enables recovery."""

from snapshot import codec
from snapshot.actors.class_lookup import find_code
from snapshot.actors.recovery.records import LiveNodes
from snapshot.actors.restore import ordering
from snapshot.actors.restore.coordinator import Restore
from snapshot.pipeline.source import LoadOptions, LoadSource


def load_graph(source: LoadSource, options: LoadOptions) -> codec.Decoded:
    needed = list(ordering.heights(source.catalog, 0))
    restore = Restore(source, options, find_code(source.catalog, needed, options.renames))

    def announce() -> None:
        if source.locator:
            live = LiveNodes(
                source.catalog, restore.built, lambda _: restore.code, options.map_location
            )
            live.publish(source.locator)

    return restore.run(announce=announce)
