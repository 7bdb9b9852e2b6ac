from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

__version__: str

_Buffer: TypeAlias = Any
_Progress: TypeAlias = Callable[[], None] | None

class PackDamage(Exception):
    """`args` are a pack's number and what is wrong with it."""

class MalformedTable(Exception):
    """A chunk table says something impossible."""

def checksum(data: _Buffer) -> bytes:
    """XXH3-128, most significant byte first."""

class ChunkTable:
    """Parsed chunk entries. Their decoded bytes, end to end, are those of one or more parts."""

    def __init__(self, entries: _Buffer) -> None: ...
    @property
    def total(self) -> int:
        """The number of decoded bytes."""
    def ends(self) -> dict[int, int]:
        """For each pack in use, where its last chunk ends."""
    def usage(self) -> dict[int, tuple[int, int]]:
        """For each pack, how many of its bytes are in use, and where the last of them ends."""
    def renumbered(self, numbers: dict[int, int]) -> bytes:
        """The entries, for another list of packs."""
    def share(self, turn: int, turns: int) -> ChunkTable:
        """One of `turns` shares of the stored chunks. All turns together cover them all."""
    def without(self, packs: Sequence[int]) -> ChunkTable: ...
    def offsets_after(self, bytes: Mapping[int, int]) -> dict[int, int]:
        """For some packs, the offset below which so many of their bytes in use lie."""

PATCH_BLOCK_BYTES: int
PARITY_REACH: int
"""All that `rebuild_chunk` needs lies within this many bytes of the chunk's start."""

def rebuild_chunk(entry: _Buffer, region: _Buffer, at: int) -> bytes | None:
    """The stored bytes of the chunk at `at` in a region of a pack: as they are, or from parity."""

class ChunkIndex:
    """Stored chunks by hash, less those of some packs that start below an offset."""

    def __init__(self, entries: _Buffer, below: Mapping[int, int]) -> None: ...

class Signatures:
    """The hashes of the blocks of the chunks that this process has written to one store."""

    def age(self) -> None:
        """Forget the chunks that no write has used since the last call."""

def patch_between(base: _Buffer, patched: _Buffer) -> bytes: ...
def base_behind(patched: _Buffer, patch: _Buffer, damaged: _Buffer) -> bytes | None:
    """A damaged base, with the blocks that `patch` leaves alone taken from `patched`."""

def usable_cores() -> int:
    """Those that this thread may run on, within its container's quota."""

class Sink:
    """Where one writer puts its new chunks."""

    @staticmethod
    def pack_files(stem: str, pack_bytes: int, lanes: int) -> Sink:
        """New files `STEM-0.pack`, `STEM-1.pack` and so on, of about `pack_bytes` each."""
    @staticmethod
    def shared_file(path: str, lockable: bool) -> Sink:
        """The end of a file that other processes append to as well."""
    @staticmethod
    def remote(uploader: object) -> Sink:
        """An object with `put(bytes) -> (pack, offset)` and `finish() -> pack sizes`."""

class Writer:
    """Hashes, compresses and writes on several threads, without the GIL."""

    def __init__(
        self,
        sink: Sink,
        index: ChunkIndex | None,
        *,
        threads: int,
        compress: bool,
        staged: bool,
        first_pack: int,
        parity: bool = False,
        signatures: Signatures | None = None,
    ) -> None: ...
    def write_ahead(self, buffers: Sequence[Any]) -> None:
        """Return at once, and write these until `add` is called, which then finds them stored."""
    def abandon(self) -> None:
        """Write nothing more, once this has returned."""
    def add(self, runs: Sequence[Sequence[Any]], progress: _Progress) -> None:
        """Take in runs of buffers or `(buffer, key, stamps)`."""
    def finish(self, progress: _Progress) -> tuple[bytes, list[int], list[int]]:
        """Make it all durable. Return the entries, each run's count of them, and pack sizes."""

class Source:
    """The packs that a table's numbers stand for. Reads verify, and release the GIL."""

    @staticmethod
    def files(paths: Sequence[str], threads: int) -> Source: ...
    @staticmethod
    def remote(fetch: Callable[[int, int, int], _Buffer | None], threads: int) -> Source:
        """`fetch(pack, offset, length)` returns `None` for a missing pack."""
    def read(
        self,
        table: ChunkTable,
        targets: Sequence[tuple[int, _Buffer]],
        are_zeroed: bool,
        progress: _Progress,
    ) -> None:
        """Fill each buffer with the decoded bytes from its position on."""
    def read_bytes(self, table: ChunkTable, start: int, len: int, progress: _Progress) -> bytes: ...
    def verify(self, table: ChunkTable, progress: _Progress) -> None: ...

class Hold:
    def close(self) -> None: ...

class Ring:
    """Rows in shared memory. `schema` is a `snapshot.population.replay.schema.Schema`.

    `columns` are C-contiguous arrays, one for each field. Calls that read rows fill them.
    """

    @staticmethod
    def create(schema: object, chunk_bytes: int, id: bytes, seed: bytes) -> Ring: ...
    @staticmethod
    def attach(schema: object, chunk_bytes: int, id: bytes, name: int) -> Ring: ...
    @property
    def name(self) -> int: ...
    def status(self) -> tuple[int, int, float, int]:
        """Stored rows, next index, highest priority, and the bytes of the image that are in use."""
    def add_plain_row(self, row: dict[str, Any]) -> int | None:
        """Add one row of usual values. Anything else adds nothing and returns None."""
    def add(self, count: int, columns: list[Any], priorities: Any | None) -> int: ...
    def sample_uniform(self, count: int, columns: list[Any]) -> None: ...
    def sample_prioritized(
        self, beta: float, columns: list[Any], indexes: Any, weights: Any
    ) -> None: ...
    def read_first(self, count: int, columns: list[Any]) -> bool:
        """Read the first `count` rows, unless there are fewer."""
    def update_priorities(self, indexes: Any, priorities: Any) -> None: ...
    def clear(self) -> None: ...
    def image(self) -> Any:
        """A buffer over cursor, generator, priorities and rows. Read it under a hold."""
    def stamps(self) -> Any:
        """A buffer with one uint64 for each chunk of the image, raised when the chunk changes."""
    def hold(self) -> Hold:
        """Lock the ring until the hold is closed, by any thread."""
    def load(self, image: Any) -> None: ...

class Term:
    """Anything in a stream but None, a bool, a number, a `str` or `bytes`, which are themselves."""

    id: int
    kind: str
    constructor: str | None
    """For a call of a global, its name."""

class Terms:
    """A pickle stream as a graph. Nothing in it is run. A malformed one is a `ValueError`."""

    def __init__(self, stream: bytes) -> None: ...
    def __len__(self) -> int: ...
    def root(self) -> Any: ...
    def globals(self) -> list[Term]: ...
    def operands(self, term: Term) -> list[Any]: ...
    def items(self, term: Term) -> tuple[list[Any], int]:
        """Its own and those that its changes add, with the work that finding them took."""
    def entries(self, term: Term) -> tuple[list[tuple[Any, Any]], int]:
        """Those that its changes set, with the work that finding them took."""
    def changes(self, term: Term) -> list[Term]:
        """In order, the opcodes and the `fill_` calls that change `term` once it is made."""
    def memoized(self, index: int) -> int | None:
        """The id of the term that has this number in the pickler's memo."""
    def holders(self, targets: list[int]) -> list[int]:
        """The ids of the `targets`, and of every term that leads to one of them."""
    def byte_array(self, term: Term) -> bytes: ...
    def calls(
        self,
        root: Term,
        names: list[str],
        stop: list[int],
        substitutes: dict[tuple[int, int], bytes],
    ) -> list[Term]:
        """The persistent ids, and the calls of `names`, that `root` reaches short of `stop`."""
    def elements(self, root: Term, stop: list[int]) -> list[tuple[Any, int]]:
        """By dtype, how many elements there are in the arrays and tensors that `root` reaches."""
    def slice(
        self, root: Term, substitutes: dict[tuple[int, int], bytes], marked: set[int]
    ) -> bytes:
        """Opcodes that make `root` alone. `substitutes` replace operands, by term and position.

        Each `marked` value passes through `persistent_load`, as `(value, id, None)`.
        """

def memory_at(address: int, len: int) -> memoryview:
    """A writable view of memory that the caller keeps alive."""

def survey(
    queue: list[Any], visit_for: Callable[[type], object], products: dict[int, Any], most: int
) -> tuple[bytes, tuple[Any, ...], list[Any], list[Any], list[Any], bool] | None:
    """Visit all that is in `queue` or joins it. None if that is more than `most`, or opaque.

    `visit_for` gives the name of a native visit, or a function that returns an entry. The result is
    a tape of the graph's form, the entries, the scalars that are keys or in tuples, the other
    scalars, the containers of those, and whether any object's `id` is among the `products`.
    """

class Reach:
    """The objects that `roots` lead to without passing through `skipped`, up to about `most`.

    `referents_of` says of a type whether to follow its instances, or gives a function that lists
    an instance's referents.
    """

    def __init__(
        self,
        roots: list[Any],
        referents_of: Callable[[type], object],
        most: int,
        skipped: Reach | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    def __contains__(self, part: object) -> bool:
        """By identity."""
    def parts(self) -> list[Any]: ...
    def special(self) -> list[Any]:
        """The parts whose referents a function listed."""
    def held_elsewhere(self, own: list[list[Any]]) -> list[Any]:
        """The parts with more references than the parts and the lists in `own` make."""
