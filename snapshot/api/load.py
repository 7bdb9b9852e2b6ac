"""`load`: joins a stored snapshot to the restore of its graph."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from snapshot import codec
from snapshot.api import positions, rehearsal, trainables
from snapshot.api.load_into import overwriting
from snapshot.api.positions import Position
from snapshot.api.save_async import wait_for_saves_to
from snapshot.codec.types import rng
from snapshot.core import actor_resources, progress
from snapshot.core.deadline import limit
from snapshot.core.notices import NoticeLog
from snapshot.pipeline.addresses import Address
from snapshot.pipeline.selection import select
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import process
from snapshot.program.restoring import Destination
from snapshot.storage import StoredSnapshot, naming_newest_whole


def load(path: str | os.PathLike[str], **options: Any) -> Any:
    """Load a snapshot file, or the newest snapshot of a store, and start its actors again.

    `"runs/a@50"` is the store's step 50, and `"runs/a@best"` its best by its `keep_best` rule.
    `"runs/a@best:loss:min"` names the metadata key to rank by. A path that exists as written wins.

    Loading runs code that the snapshot names, as pickle does: load only what you trust.

    Keyword Args:
        select: A path such as `"population[3].solver"`. Returns that value alone, starts only the
            actors that it reaches, and leaves the caller's generators alone.
        into: An object of the saved type, which is overwritten and returned. Its members keep
            their identity where they can, and its live actors are refilled.
        renames: `{"old.module:Name": new}`, where `new` is an object or a `"module:Name"`; or
            `{"old.module": "new.module"}`.
        actor_options: Ray options that override the recorded ones: a dict, or a function from an
            `ActorInfo` to a dict.
        map_location: As in torch, for every tensor in the driver and the actors.
        restore_rng: `False` leaves the caller's global generators and program state alone.
        reseed: Gives each random generator a new stream, derived from this seed and its path.
        preload: Fork the actors from a process that has imported their libraries already.
        timeout: Seconds without progress before `RestoreError`; `None` waits forever.

    Raises:
        FileNotFoundError: There is no snapshot at `path`.
        CorruptError: It is damaged, foreign or of a newer format.
        RestoreError: Code, names or resources are missing, or an actor did not come back. No
            actor is left behind.
    """
    checked, address = LoadOptions.of(options), Address.parse(path)
    wait_for_saves_to(address.place)
    with rehearsal.loading(address.place):
        return load_stored(address.place, address.open(), checked)


def load_stored(path: str, stored: StoredSnapshot, options: LoadOptions) -> Any:
    """Notes the result's position, for a loop that may be given it."""
    with naming_newest_whole(stored):
        if options.select is not None or not stored.origin.in_store:
            return load_source(LoadSource.of(path, stored), options)
        value, position = load_with_position(path, stored, options)
    if stored.is_newest:
        positions.last_loaded[path] = position.step
    return value


def load_with_position(
    path: str,
    stored: StoredSnapshot,
    options: LoadOptions,
    load: Callable[[LoadSource, LoadOptions], Any] | None = None,
) -> tuple[Any, Position]:
    """For a snapshot of a store."""
    began, source = time.monotonic(), LoadSource.of(path, stored)
    position = Position.after_load(stored, replace(options, into=None, resume=None, reseed=None))
    value = (load or load_source)(source, options)
    position.load_seconds = time.monotonic() - began
    positions.note(value, path, position)
    return value, position


def restore(source: LoadSource, **options: Any) -> Any:
    """As `load`, for a snapshot in memory. The caller's generators are left alone."""
    return load_source(source, LoadOptions.of({**options, "restore_rng": False}))


def load_source(source: LoadSource, options: LoadOptions) -> Any:
    positions.sweep()
    if options.reseed is not None:
        source = replace(source, catalog=source.catalog.reseeded(options.reseed))
    with (
        progress.shown_if_slow(f"loading {source.locator.path}" if source.locator else "copying"),
        actor_resources.overridden_by(options.actor_options),
    ):
        return _load_source(source, options)


def _load_source(source: LoadSource, options: LoadOptions) -> Any:
    is_whole = options.restore_rng and options.select is None
    destination = options.resume.destination(source) if options.resume else Destination()
    if options.into is not None:
        destination.root = options.into
    if options.select is None and destination.instance is None:
        destination.instance = trainables.instance_for(source, options)
    if not is_whole:
        destination.baseline = None
    with ExitStack() as own_generators:
        # Rebuilding draws random numbers, as when a factory initializes a network.
        own_generators.callback(rng.restore_globals, rng.capture_globals())
        with limit(options.timeout), codec.undo_on_failure():
            if options.select is not None:
                source = select(source, options.select)
            applied = _take_on_settings(source, options)
            with overwriting(source, destination, bool(options.renames)) as keep_root:
                decoded = _decode_root(source, options, destination)
                value = decoded.finish(rng=is_whole)
                if options.resume:
                    destination.notices += decoded.new_attributes.notices()
                # The path may have led into a stashed policy, or the like.
                while options.select is not None and isinstance(value, codec.Frozen):
                    value = value.thaw()
                value = keep_root(value)
        if is_whole:
            own_generators.pop_all()
    (options.resume.notify if options.resume else NoticeLog().warn)(
        destination.notices + applied.notices()
    )
    return value


def _take_on_settings(source: LoadSource, options: LoadOptions) -> process.AppliedSettings:
    root = source.catalog.nodes[0]
    if options.resume is None or options.select is not None:
        return process.visit(root)
    return process.resume(root.settings, options.map_location)


def _decode_root(
    source: LoadSource, options: LoadOptions, destination: Destination
) -> codec.Decoded:
    root = source.catalog.nodes[0]
    if root.links:
        from snapshot.actors.load import load_graph  # Late, since it imports Ray.

        return load_graph(source, options, destination)
    programs = [root.header] if destination.baseline else []
    bindings = codec.bind([root.header], renames=options.renames, programs=programs)
    return destination.decode(
        source.reader_of(0), root.header, bindings, map_location=options.map_location
    )
