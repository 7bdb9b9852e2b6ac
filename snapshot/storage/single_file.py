"""Writes a snapshot as one file, which several processes fill side by side."""

import errno
import fcntl
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from snapshot import _native
from snapshot.core import location
from snapshot.core.location import Location
from snapshot.storage import draft_process
from snapshot.storage.backends.base import Backend, thread_count
from snapshot.storage.backends.by_scheme import backend_around
from snapshot.storage.backends.local import LocalBackend, make_folder, naming
from snapshot.storage.blobs import Blob, Progress
from snapshot.storage.damage import SnapshotFile
from snapshot.storage.errors import Stale
from snapshot.storage.format import file_names
from snapshot.storage.format.header import HEADER_BYTES, encode_header, preamble
from snapshot.storage.format.manifest import Pack, Part, Summary, check_commit, encode_sections
from snapshot.storage.reader import PartReader
from snapshot.storage.stored_snapshot import StoredSnapshot
from snapshot.storage.writer import feed, measure

_DRAFT_NAME = re.compile(r"\.snapshot_([0-9a-f]{16})_([0-9a-f-]+)\.tmp")
_IS_A_FOLDER = "Is a directory; name a file, or save into it with snapshot.Store"
_ABANDONED_AFTER = 24 * 3600
"""Seconds without a write after which another machine's draft counts as a leftover."""


@dataclass(frozen=True)
class FileWriteHandle:
    """Lets any process of this machine add parts to a draft."""

    path: str
    compress: bool
    kernel: str
    sole_writer: str | None
    """The one process that may write, where the file system has no locks."""

    def reachable(self) -> bool:
        # Two NFS clients that write neighbouring bytes of a page can undo each other's work.
        allowed = self.kernel == draft_process.kernel() and self.sole_writer in (
            None,
            draft_process.this_process(),
        )
        return allowed and os.access(self.path, os.W_OK)

    def write_part(self, blobs: Sequence[Blob], earlier: Part | None, progress: Progress) -> Part:
        """`earlier` is the part of this draft that the new one replaces. Its chunks are reused."""
        return self.write([blobs], progress, earlier)[0]

    def write(
        self,
        parts: Sequence[Sequence[Blob]],
        progress: Progress | None = None,
        earlier: Part | None = None,
    ) -> list[Part]:
        """Append the parts' chunks to the file. They are durable on return."""
        return FileWrite(self, earlier).write_parts(parts, progress)

    def open(self) -> "FileWrite":
        """A write whose parts are not known yet."""
        return FileWrite(self, None)


class FileWrite:
    """One write to a file's draft."""

    def __init__(self, handle: FileWriteHandle, earlier: Part | None) -> None:
        self._path = handle.path
        with self._unless_ended():
            self.writer = _native.Writer(
                _native.Sink.shared_file(handle.path, handle.sole_writer is None),
                _native.ChunkIndex(earlier.chunks, {}) if earlier else None,
                threads=thread_count(),
                compress=handle.compress,
                staged=False,
                first_pack=0,
            )

    def write_parts(self, parts: Sequence[Sequence[Blob]], progress: Progress | None) -> list[Part]:
        with self._unless_ended():
            layout = feed(self.writer, parts, measure(parts), progress)
            entries, runs, _ = self.writer.finish(progress)
        return layout.parts(entries, runs, self._path)

    @contextmanager
    def _unless_ended(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            if error.filename != self._path:
                raise
            raise Stale(f"the save that was writing {self._path} has ended") from None


class FileDraft:
    """A hidden file that a commit moves over the target.

    It lies beside a local target. For an object store it lies in the temporary folder, and is
    uploaded, because a file's header is written last and an upload cannot go back to it.
    """

    def __init__(self, target: Backend, name: str, compress: bool) -> None:
        self._target, self._name = target, name
        if isinstance(target, LocalBackend):
            folder, mode, first_mode = target, _mode_to_keep(target.locate(name)), 0o666
        else:
            _check_not_a_prefix(target, name)
            folder, mode, first_mode = LocalBackend(tempfile.gettempdir()), None, 0o600
        self._folder = folder
        make_folder(folder.root)
        _clear_leftovers(folder)
        self._token = draft_process.open_token()
        self._path = folder.locate(f".snapshot_{self._token}_{draft_process.this_process()}.tmp")
        self._descriptor: int | None = None
        try:
            with naming(self._path):
                flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
                self._descriptor = os.open(self._path, flags, first_mode)
                if mode is not None:
                    with suppress(OSError):  # not every file system has modes
                        os.fchmod(self._descriptor, mode | stat.S_IRUSR | stat.S_IWUSR)
                _write_all(self._descriptor, preamble().ljust(HEADER_BYTES, b"\0"), 0)
                sole_writer = None if _can_lock(self._descriptor) else draft_process.this_process()
        except BaseException:
            self.close()
            raise
        self.write_handle = FileWriteHandle(
            self._path, compress, draft_process.kernel(), sole_writer
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the draft. Unless it was committed, this removes what it wrote."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.unlink(self._path)
            with suppress(OSError):  # a forked child would otherwise keep the lock
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            with suppress(OSError):
                os.close(descriptor)
        draft_process.close_token(self._token)

    def commit(
        self,
        parts: Sequence[Part],
        contents: Mapping[str, Any],
        *,
        step: int | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> StoredSnapshot:
        """Replace the target, atomically and durably, with a snapshot of these parts."""
        ended = self._descriptor is None
        step, metadata = check_commit(self._path, parts, step, metadata, ended=ended)
        assert self._descriptor is not None
        with naming(self._path):
            if self.write_handle.sole_writer is None:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)  # from here on nobody can append
            end = os.fstat(self._descriptor).st_size
            usage = _native.ChunkTable(b"".join(part.chunks for part in parts)).usage()
            data_bytes = sum(used for used, _ in usage.values())
            if HEADER_BYTES + data_bytes != end:
                return self._commit_copy(parts, contents, step, metadata)
            shapes = tuple(part.shape() for part in parts)
            summary = Summary(0, step, 0, metadata, data_bytes, (), shapes)
            sections = encode_sections(summary, contents, parts)
            _write_all(self._descriptor, encode_header(data_bytes, sections), 0)
            _write_all(self._descriptor, b"".join(sections), end)
            os.fsync(self._descriptor)
        # Read before the rename: after it, another save may take the name at any moment.
        draft = StoredSnapshot.open_file(self._folder, os.path.basename(self._path))
        stored = draft.moved(self._name)
        if self._target is not self._folder:
            place = self._target.locate(self._name)
            stored = replace(
                stored, origin=replace(stored.origin, backend=self._target, location=place)
            )
            vars(stored)["contents"] = draft.contents
        self._target.move_in(self._path, self._name)
        self.close()
        return stored

    def _commit_copy(
        self,
        parts: Sequence[Part],
        contents: Mapping[str, Any],
        step: int | None,
        metadata: Mapping[str, Any],
    ) -> StoredSnapshot:
        """Parts that were dropped would leave bytes under no checksum, so copy the others out."""
        name = os.path.basename(self._path)
        origin = SnapshotFile(self._folder, name, False, self._path, seal=b"")
        readers = [PartReader(origin, part, (Pack(name, 0),)) for part in parts]
        with self, FileDraft(self._target, self._name, self.write_handle.compress) as copy:
            copied = copy.write_handle.write([reader.streams() for reader in readers])
            return copy.commit(copied, contents, step=step, metadata=metadata)


def begin_file(path: Location, *, compress: bool = True) -> FileDraft:
    """Start a snapshot that will replace the file at `path`."""
    folder, name = backend_around(path)
    check_not_of_a_store(path)
    return FileDraft(folder, name, compress)


def check_not_of_a_store(path: Location) -> None:
    """Refuse to write where a store has, or will look for, a manifest, a pack or the like."""
    text = location.resolve(path)
    if any(
        file_names.is_of_a_store(resolve(text)) for resolve in (os.path.abspath, os.path.realpath)
    ):
        raise ValueError(
            f"{text} is the name of a store's own file, and writing it would damage the store: "
            "choose another name"
        )


def export_file(
    stored: StoredSnapshot, path: Location, progress: Progress | None = None
) -> StoredSnapshot:
    """Copy a snapshot into a file of its own, in bounded memory."""
    blobs = stored.streams()
    with begin_file(path) as draft:
        parts = draft.write_handle.write(blobs, progress)
        return draft.commit(parts, stored.contents, step=stored.step, metadata=stored.metadata)


def _mode_to_keep(path: str) -> int | None:
    """The permissions of the file that is to be replaced, which must be an ordinary one."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, _IS_A_FOLDER, path)
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file, so a save cannot replace it", path)
    return stat.S_IMODE(mode)


def _check_not_a_prefix(target: Backend, name: str) -> None:
    """A bucket would take the file, and a load would then pass over the store of that name."""
    with suppress(PermissionError):  # The right to write is enough for a save.
        if not name or target.list(name):
            raise IsADirectoryError(errno.EISDIR, _IS_A_FOLDER, target.locate(name))


def _clear_leftovers(folder: LocalBackend) -> None:
    with suppress(OSError):
        for match in filter(None, map(_DRAFT_NAME.fullmatch, folder.list(""))):
            path = folder.locate(match[0])
            with suppress(OSError):  # It may be another user's.
                idle = time.time() - os.stat(path).st_mtime
                if (
                    draft_process.is_abandoned(owner=match[2], token=match[1])
                    or idle > _ABANDONED_AFTER
                ):
                    os.unlink(path)


def _can_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return True


def _write_all(descriptor: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, memoryview(data)[done:], offset + done)
