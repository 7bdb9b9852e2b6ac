"""Turns a failed read into an error that names the damaged file, and marks damaged packs."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from snapshot import _native
from snapshot.core.log import log
from snapshot.errors import CorruptError, SnapshotError
from snapshot.storage import parity
from snapshot.storage.backends.base import Backend
from snapshot.storage.errors import Malformed, Vanished
from snapshot.storage.format import file_names
from snapshot.storage.format.header import HEADER_BYTES
from snapshot.storage.format.manifest import Pack

T = TypeVar("T")

UNREADABLE = "is unreadable: the disk gives an I/O error each time"
_REREAD_BYTES = 8 << 20


@dataclass(frozen=True)
class SnapshotFile:
    """The single file or the manifest that a snapshot was read from."""

    backend: Backend
    name: str
    """Of the single file, or of the store's manifest."""
    in_store: bool
    location: str
    """The snapshot, as messages name it."""
    seal: bytes
    """The end of its header, by which it is told from a file that took its place."""
    has_parity: bool = False

    def reachable(self) -> bool:
        header = self.backend.probe(self.name, HEADER_BYTES)
        return header is not None and header.endswith(self.seal)

    def source(self, packs: Sequence[Pack]) -> _native.Source:
        """A single file is its own only pack."""
        files = [file_names.pack(pack.name) for pack in packs] if self.in_store else [self.name]
        return self.backend.source(files)

    def read(
        self,
        packs: Sequence[Pack],
        table: _native.ChunkTable,
        source: _native.Source,
        operation: Callable[[_native.Source], T],
    ) -> T:
        """`operation(source)`, and if that meets damage, again with the help of parity."""
        with self.explaining(packs):
            try:
                return operation(source)
            except (_native.PackDamage, OSError) as error:
                if not self.has_parity or getattr(error, "errno", errno.EIO) != errno.EIO:
                    raise
                with suppress(_native.PackDamage):
                    return operation(parity.mending_source(self.backend, packs, table, self._note))
                raise

    def _note(self, pack: Pack) -> None:
        record_damage(self.backend, pack)
        name = self.backend.locate(file_names.pack(pack.name))
        log.warning("%s is damaged, and was read from its parity; a repair will heal it", name)

    @contextmanager
    def explaining(self, packs: Sequence[Pack] = ()) -> Iterator[None]:
        """Turn failures of reading into errors that name the snapshot and the damaged file."""
        try:
            yield
        except (Malformed, _native.MalformedTable, _native.PackDamage, FileNotFoundError) as error:
            if isinstance(error, SnapshotError):
                raise
            raise self._explain(error, packs) from None
        except OSError as error:
            raise self._explain(self._as_damage(error, packs), packs) from None

    def _as_damage(self, error: OSError, packs: Sequence[Pack]) -> Exception:
        """Raises `error` itself, unless it is that of a file which stays unreadable."""
        files = [file_names.pack(pack.name) for pack in packs] if self.in_store else []
        for number, name in enumerate([*files, self.name]):
            if is_lasting(self.backend, name, error):
                is_pack = number < len(files)
                return _native.PackDamage(number, UNREADABLE) if is_pack else Malformed(UNREADABLE)
        raise error

    def is_blamed(self, error: CorruptError) -> bool:
        """Whether `explaining` raised this for damage to this snapshot of a store."""
        return str(error).startswith(f"{self.location} is damaged: ")

    def _explain(self, error: Exception, packs: Sequence[Pack]) -> SnapshotError:
        if isinstance(error, FileNotFoundError) or not self._still_there():
            fate = "pruned" if self.in_store else "replaced or deleted"
            return Vanished(f"{self.location} was {fate} while it was being read; load again")
        name, fault = self.name, str(error)
        if isinstance(error, _native.MalformedTable):
            fault = f"is malformed: {error}"
        elif isinstance(error, _native.PackDamage):
            number, fault = error.args
            if self.in_store:
                name = file_names.pack(packs[number].name)
                record_damage(self.backend, packs[number])
        if self.in_store:
            return CorruptError(f"{self.location} is damaged: {name} {fault}")
        return CorruptError(f"{self.location} {fault}")

    def _still_there(self) -> bool:
        try:
            return self.backend.read(self.name, 0, HEADER_BYTES).endswith(self.seal)
        except FileNotFoundError:
            return False
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return True


def is_lasting(backend: Backend, name: str, error: OSError) -> bool:
    """Whether that is an I/O error of this local file, and a second reading meets one too."""
    path = backend.locate(name)
    is_its = str(error.filename) == path or str(error.filename).startswith(f"{path}/")
    if backend.remote or error.errno != errno.EIO or not is_its:
        return False
    try:
        for offset in count(0, _REREAD_BYTES):
            if not backend.read(name, offset, _REREAD_BYTES):
                break
    except OSError as again:
        return again.errno == errno.EIO
    return False


def record_damage(backend: Backend, pack: Pack) -> None:
    """Keep later saves from reusing the pack. A reader of a read-only store cannot, nor need it."""
    with suppress(OSError):
        backend.touch(file_names.damage_mark(pack.name))


def damaged_packs(backend: Backend) -> set[str]:
    marked = map(file_names.marked_pack, backend.list(file_names.DAMAGED))
    return set(filter(file_names.PACK_NAME.fullmatch, marked))
