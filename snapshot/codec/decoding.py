"""From blobs to a graph of objects, and the steps that finish it: hooks, generators and undo."""

import io
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from registry import failures
from snapshot.codec import after_restore, spares
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.context import DecodeContext
from snapshot.codec.interpreter import collector_paused, set_while
from snapshot.codec.readers import Blobs
from snapshot.codec.types.frozen import EncodedGraph
from snapshot.codec.types.rng import reserve_hook_ids, restore_globals
from snapshot.codec.unpickler import Unpickler
from snapshot.errors import RestoreError, SnapshotError, SnapshotWarning, UnserializableError
from snapshot.storage import Progress
from snapshot.storage.blobs import Reader
from snapshot.stream_format import stream
from snapshot.stream_format.header import Header


@dataclass(frozen=True)
class Decoded:
    """A graph that is built, and is ready for use once it is finished."""

    value: Any
    _hooks: after_restore.Hooks = field(repr=False)
    _rng_states: dict[str, Any] | None = field(repr=False)

    @property
    def has_hooks(self) -> bool:
        return bool(self._hooks)

    def finish(self, *, rng: bool = True) -> Any:
        """Run each `after_restore`, members before holders, then set the global generators.

        Returns the value. A second call does only what the first left out.
        """

        def steps() -> Iterator[Awaitable[Any]]:
            yield from self._hooks.run()
            if rng and self._rng_states is not None:
                restore_globals(self._rng_states)

        after_restore.await_each(steps())
        return self.value


@contextmanager
def undo_on_failure() -> Iterator[None]:
    """If the block raises, stop what rules started in it. If not, an outer block takes over."""
    undos: list[Callable[[], object]] = []
    try:
        with set_while(failures.undo_list, undos):
            yield
    except BaseException:
        for undo in reversed(undos):
            try:
                undo()
            except Exception as error:
                message = f"cleaning up after a failed load raised {error!r}"
                warnings.warn(message, SnapshotWarning, stacklevel=3)
        raise
    for undo in undos:
        failures.on_failure(undo)


@collector_paused()
@undo_on_failure()
def decode(
    reader: Reader,
    header: Mapping[str, Any],
    bindings: Bindings,
    *,
    externals: Sequence[object] = (),
    into: object = None,
    map_location: Any = None,
    progress: Progress | None = None,
    reuse: spares.Spares | None = None,
) -> Decoded:
    """Build the graph of one part. `into` takes the state of a root that was saved in place."""
    needs, reuse = Header.from_plain(header), reuse or spares.Spares()
    file = io.BytesIO(reader.read_bytes(stream.STREAM_BLOB, progress))
    blobs = Blobs(reader, progress)
    context = DecodeContext(blobs, needs, bindings, externals, into, map_location, reuse, Frozen)
    try:
        with set_while(after_restore.postponed, context.hooks), set_while(spares.current, reuse):
            top = Unpickler(file, context).load()
    except (SnapshotError, MemoryError):
        raise
    except Exception as error:
        raise RestoreError(f"a value cannot be rebuilt: {type(error).__name__}: {error}") from error
    reserve_hook_ids(top.get("next_hook", 0))
    context.hooks.add(into)
    return Decoded(top["value"], context.hooks, top["generators"])


class Frozen(EncodedGraph):
    """A copy of a graph that never changes, as `freeze` makes it."""

    @undo_on_failure()
    def thaw(self, into: object = None, **options: Any) -> Any:
        """A new, finished graph. The options are those of `decode`."""
        if self.problems:
            raise UnserializableError(self.problems)
        options = {"externals": self.externals, "map_location": self.map_location, **options}
        return decode(self.reader, self.header, self.bindings, into=into, **options).finish()
