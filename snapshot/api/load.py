"""`load`: joins a stored snapshot to the restore of its graph."""

import os
from collections.abc import Callable
from typing import Any

from snapshot import codec
from snapshot.core.deadline import limit
from snapshot.pipeline.selection import select
from snapshot.pipeline.source import LoadOptions, Source, absolute
from snapshot.storage import StoredSnapshot, naming_newest_whole, open_snapshot


def load(path: str | os.PathLike[str], **options: Any) -> Any:
    """Load a snapshot file, or the newest snapshot of a store, and start its actors again.

    Loading runs code that the snapshot names, as pickle does: load only what you trust.

    Keyword Args:
        select: A path such as `"population[3].solver"`. Returns that value alone, starts only the
            actors that it reaches, and leaves the caller's generators alone.
        renames: `{"old.module:Name": new}`, where `new` is an object or a `"module:Name"`; or
            `{"old.module": "new.module"}`.
        actor_options: Ray options that override the recorded ones: a dict, or a function from an
            `ActorInfo` to a dict.
        map_location: As in torch, for every tensor in the driver and the actors.
        restore_rng: `False` leaves the caller's global generators alone.
        timeout: Seconds without progress before `RestoreError`; `None` waits forever.

    Raises:
        FileNotFoundError: There is no snapshot at `path`.
        CorruptError: It is damaged, foreign or of a newer format.
        RestoreError: Code, names or resources are missing, or an actor did not come back. No
            actor is left behind.
    """
    checked, place = LoadOptions.of(options), absolute(path)
    return load_stored(place, open_snapshot(place), checked)


def load_stored(path: str, stored: StoredSnapshot, options: LoadOptions) -> Any:
    with naming_newest_whole(stored):
        return load_source(Source.of(path, stored), options)


def restore(source: Source, **options: Any) -> Any:
    """As `load`, for a snapshot in memory. The caller's generators are left alone."""
    return load_source(source, LoadOptions.of({**options, "restore_rng": False}))


def load_source(source: Source, options: LoadOptions) -> Any:
    # Rebuilding draws random numbers, as when a factory initializes a network.
    callers_generators = codec.freeze(None, generators=True)
    set_generators: Callable[[], object] = callers_generators.thaw
    try:
        with limit(options.timeout):
            if options.select is not None:
                return _restore_selection(select(source, options.select), options)
            decoded = _restore_root(source, options)
        if options.restore_rng:
            set_generators = decoded.restore_generators
        return decoded.value
    finally:
        set_generators()


def _restore_selection(source: Source, options: LoadOptions) -> Any:
    value = _restore_root(source, options).value
    while isinstance(value, codec.Frozen):  # The path led into a stashed policy, or the like.
        value = value.thaw()
    return value


def _restore_root(source: Source, options: LoadOptions) -> "codec.Decoded":
    root = source.catalog.nodes[0]
    if root.links:
        from snapshot.actors.restore.coordinator import Restore

        return Restore.plan(source, options).run()
    bindings = codec.bind([root.header], renames=options.renames)
    decoded = codec.decode(
        source.reader_of(0), root.header, bindings, map_location=options.map_location
    )
    try:
        decoded.run_hooks()
    except BaseException:
        decoded.discard()
        raise
    return decoded
