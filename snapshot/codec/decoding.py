"""From blobs to a graph of objects, and the steps that finish it: hooks, generators and undo."""

import io
import pickle
import traceback
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from registry import failures
from snapshot.codec import after_restore, reseeding, spares
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.context import DecodeContext
from snapshot.codec.interpreter import collector_paused, set_while
from snapshot.codec.load_paths import LoadPaths
from snapshot.codec.new_attributes import NewAttributes
from snapshot.codec.origins import Place
from snapshot.codec.overwriting.pairs import Overwrite, Pairs
from snapshot.codec.program_section import ProgramNameError, ProgramRequest, leaving_out
from snapshot.codec.readers import Blobs
from snapshot.codec.types.frozen import EncodedGraph
from snapshot.codec.types.modules import register_transformers_classes
from snapshot.codec.types.rng import reserve_hook_ids, restore_globals
from snapshot.codec.unpickler import Unpickler
from snapshot.core import paths
from snapshot.core.notices import PACKAGE_FOLDER
from snapshot.core.program_names import ProgramName
from snapshot.core.reseeding import KEY as RESEED
from snapshot.errors import (
    ROOT,
    CorruptError,
    RestoreError,
    SnapshotError,
    SnapshotWarning,
    UnserializableError,
)
from snapshot.inspection.checking import check_stream
from snapshot.inspection.streams import ParsedStream, parse_alone
from snapshot.storage import Progress, Vanished
from snapshot.storage.blobs import Reader
from snapshot.stream_format import stream
from snapshot.stream_format.header import Header, program_needs


@dataclass(frozen=True)
class Decoded:
    """A graph that is built, and is ready for use once it is finished."""

    value: Any
    program: dict[ProgramName, Any] = field(repr=False)
    _hooks: after_restore.Hooks = field(repr=False)
    _rng_states: dict[str, Any] | None = field(repr=False)
    after_hooks: list[Callable[[], object]] = field(default_factory=list, repr=False)
    new_attributes: NewAttributes = field(default_factory=NewAttributes, repr=False)
    _reseed: tuple[int, str] | None = None
    origins: Mapping[Place, object] = field(default_factory=dict, repr=False)
    """The stream's section of that name."""

    @property
    def has_hooks(self) -> bool:
        return bool(self._hooks)

    def finish(self, *, rng: bool = True) -> Any:
        """Run each `after_restore`, members before holders, then set the global generators.

        Returns the value. A second call does only what the first left out.
        """

        def steps() -> Iterator[Awaitable[Any]]:
            yield from self._hooks.run()
            while self.after_hooks:
                self.after_hooks.pop()()
            if rng and self._rng_states is not None:
                restore_globals(self._rng_states)
                if self._reseed:
                    reseeding.reseed_globals(*self._reseed)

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
    overwrite: Overwrite | None = None,
    program: ProgramRequest | None = None,
    path: str = "",
) -> Decoded:
    """Build the graph of one part.

    Args:
        into: Takes the state of a root that was saved in place.
        overwrite: Live objects that are filled in place of new ones, path by path.
        program: What to build of the program state. By default, none.
        path: Where the part lies in its snapshot, for errors and notices.
    """
    program = program or ProgramRequest()
    data, blobs = reader.read_bytes(stream.STREAM_BLOB, progress), Blobs(reader, progress)
    pairs, unmarked = Pairs(), partial(bytes, data)
    if overwrite or "program" in header:
        saved = parse_alone(header, reader)
        if overwrite:
            pairs, bindings = overwrite.pair(saved, blobs), overwrite.with_own_classes(bindings)
        if (substitutes := leaving_out(saved, program.names)) or pairs.by_term:
            data = _slice(saved, substitutes, set(pairs.by_term))
            unmarked = partial(_slice, saved, substitutes, set())
    reseed = (header[RESEED][0], paths.join(header[RESEED][1], path)) if RESEED in header else None
    context = DecodeContext(
        blobs,
        Header.from_plain(program_needs(header)),
        bindings,
        externals,
        into,
        map_location,
        reuse or pairs.products,
        Frozen,
        program,
        pairs.keep,
        reseed=reseed,
    )
    unpickler = Unpickler(io.BytesIO(data), context)
    located = LoadPaths(unpickler, unmarked, len(reader.sizes), context.header, path)
    try:
        top = _unpickle(unpickler, context, located)
    except (RestoreError, MemoryError) as error:
        if _ran_no_other_code(error.__cause__ or error):
            check_stream(header, reader, len(externals))
        raise
    if type(top) is not dict or not top.keys() >= {"value", "generators"}:
        raise CorruptError(f"the stream of {path or ROOT} is malformed: it has no value")
    reserve_hook_ids(top.get("next_hook", 0))
    register_transformers_classes()
    context.hooks.add(into)
    values = {name: top["program"][name] for name in program.names}
    added = NewAttributes.of(context, located)
    origins = top.get("origins", {})
    decoded = Decoded(
        top["value"], values, context.hooks, top["generators"], [], added, reseed, origins
    )
    if pairs.by_term and context.hooks:
        decoded.after_hooks.append(pairs.gradient_hooks().drop_repeated)
    if reseed:
        seed, at = reseed
        roots = {at: decoded.value} | {f"{at}<{name}>": value for name, value in values.items()}
        decoded.after_hooks.append(partial(reseeding.reseed_graphs, roots, seed, into))
    return decoded


def _ran_no_other_code(error: BaseException) -> bool:
    """Then the stream may be at fault, and not today's code."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_ours = all(frame.f_code.co_filename.startswith(PACKAGE_FOLDER) for frame in frames)
    return is_ours and not isinstance(error, SnapshotError)


def _slice(
    saved: ParsedStream, substitutes: dict[tuple[int, int], bytes], marked: set[int]
) -> bytes:
    """Its values have the same numbers in the memo, whichever of them are marked."""
    opcodes = saved.terms.slice(saved.terms.root(), substitutes, marked)
    return b"".join([pickle.PROTO, bytes([stream.PROTOCOL]), opcodes, pickle.STOP])


def _unpickle(unpickler: Unpickler, context: DecodeContext, located: LoadPaths) -> dict[str, Any]:
    try:
        with (
            set_while(after_restore.postponed, context.hooks),
            set_while(spares.current, context.spares),
        ):
            return unpickler.load()
    except (CorruptError, Vanished, MemoryError):
        raise
    except Exception as error:
        if name := unpickler.links.current_name:
            raise ProgramNameError(name, error) from error
        if isinstance(error, RestoreError):
            error.args = located.explained(error).args
        if isinstance(error, SnapshotError):
            raise
        raise located.explained(error) from error


class Frozen(EncodedGraph):
    """A copy of a graph that never changes, as `freeze` makes it."""

    @undo_on_failure()
    def thaw(self, into: object = None, **options: Any) -> Any:
        """A new, finished graph. The options are those of `decode`."""
        if self.problems:
            raise UnserializableError(self.problems)
        options = {"externals": self.externals, "map_location": self.map_location, **options}
        return decode(self.reader, self.header, self.bindings, into=into, **options).finish()
