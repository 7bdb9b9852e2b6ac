"""From blobs to a graph of objects."""

import io
import warnings
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from registry import failures
from snapshot.codec.after_restore import Hooks, postponed
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.interpreter import collector_paused
from snapshot.codec.readers import Blobs, Reader
from snapshot.codec.types.frozen import Reuse
from snapshot.codec.types.rng import reserve_hook_ids, restore_globals
from snapshot.codec.unpickler import Builder, Unpickler
from snapshot.errors import RestoreError, SnapshotError, SnapshotWarning
from snapshot.storage import Progress
from snapshot.stream_format import stream
from snapshot.stream_format.header import Header


@dataclass(frozen=True)
class Decoded:
    value: Any
    _hooks: Hooks = field(repr=False)
    _generators: dict[str, Any] | None = field(repr=False)
    _undos: list[Callable[[], object]] = field(repr=False)

    @property
    def has_hooks(self) -> bool:
        return bool(self._hooks)

    def run_hooks(self) -> list[Awaitable[Any]]:
        """Call each `after_restore`, members before holders. Async ones are left to be awaited."""
        return self._hooks.run()

    def restore_generators(self) -> None:
        if self._generators is not None:
            restore_globals(self._generators)

    def discard(self) -> None:
        """Stop what the rules started, because the load has failed elsewhere."""
        _undo(self._undos)


@collector_paused()
def decode(
    reader: Reader,
    header: Mapping[str, Any],
    bindings: Bindings,
    *,
    externals: Sequence[object] = (),
    into: object = None,
    map_location: Any = None,
    progress: Progress | None = None,
    reuse: Reuse | None = None,
) -> Decoded:
    """Build the graph of one part. `into` takes the state of a root that was saved in place."""
    needs = Header.from_plain(header)
    file = io.BytesIO(reader.read_bytes(stream.STREAM_BLOB, progress))
    builder = Builder(
        Blobs(reader, progress), needs, bindings, externals, into, map_location, reuse
    )
    undos: list[Callable[[], object]] = []
    undoing, postponing = failures.undo_list.set(undos), postponed.set(builder.hooks)
    try:
        top = Unpickler(file, builder).load()
    except BaseException as error:
        _undo(undos)
        if isinstance(error, SnapshotError | MemoryError) or not isinstance(error, Exception):
            raise
        raise RestoreError(f"a value cannot be rebuilt: {type(error).__name__}: {error}") from error
    finally:
        failures.undo_list.reset(undoing)
        postponed.reset(postponing)
    reserve_hook_ids(top.get("next_hook", 0))
    builder.hooks.add(into)
    return Decoded(top["value"], builder.hooks, top["generators"], undos)


def _undo(undos: list[Callable[[], object]]) -> None:
    while undos:
        try:
            undos.pop()()
        except Exception as error:
            message = f"cleaning up after a failed load raised {error!r}"
            warnings.warn(message, SnapshotWarning, stacklevel=2)
