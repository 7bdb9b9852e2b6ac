"""The back end for a folder of a local or network file system."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from snapshot import _native
from snapshot.storage.backends.base import thread_count
from snapshot.storage.blobs import Progress

_NO_HARD_LINKS = {errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EXDEV, errno.EMLINK}

_WRAPPED = "manifest"
"""Without hard links, `create` publishes a folder, with the file inside it under this name."""


@dataclass(frozen=True)
class LocalBackend:
    """The `Backend` for a folder."""

    root: str
    remote = False

    def locate(self, name: str = "") -> str:
        return os.path.join(self.root, name) if name else self.root

    def probe(self, name: str, length: int) -> bytes | None:
        try:
            return self.read(name, 0, length)
        except OSError:
            return None

    def can_write(self, witness: str, scratch: str) -> bool:
        folder = os.path.dirname(self.locate(scratch))
        return os.path.exists(self.locate(witness)) and os.access(folder, os.W_OK)

    def read_start(self, name: str, length: int) -> tuple[bytes, int]:
        with self._open(name) as file:
            return file.read(length), os.fstat(file.fileno()).st_size

    def read(self, name: str, offset: int, length: int) -> bytes:
        with self._open(name) as file:
            file.seek(offset)
            return file.read(length)

    def size(self, name: str) -> int | None:
        try:
            status = os.stat(self.locate(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if stat.S_ISDIR(status.st_mode) else status.st_size

    def sizes(self, names: Sequence[str]) -> Sequence[int | None]:
        return [self.size(name) for name in names]

    def list(self, folder: str) -> Sequence[str]:
        try:
            return os.listdir(self.locate(folder))
        except FileNotFoundError:
            return []

    def make_folder(self, folder: str) -> None:
        make_folder(self.locate(folder))

    def touch(self, name: str) -> None:
        path = self.locate(name)
        make_folder(os.path.dirname(path))
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))

    def create(self, name: str, data: bytes, scratch: str, witness: str = "") -> None:
        path, scratch_path = self.locate(name), self.locate(scratch)
        make_folder(os.path.dirname(path))
        try:
            _write(scratch_path, [data])
            os.stat(self.locate(witness))
            try:
                os.link(scratch_path, path)
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                _create_wrapped(path, data, scratch_path, self.locate(witness))
        finally:
            with suppress(OSError):
                _delete(scratch_path)
        sync_folder(os.path.dirname(path))

    def replace(self, name: str, pieces: Iterable[bytes], scratch: str) -> None:
        path, scratch_path = self.locate(name), self.locate(scratch)
        make_folder(os.path.dirname(path))
        try:
            _write(scratch_path, pieces)
            os.rename(scratch_path, path)
        finally:
            with suppress(OSError):
                _delete(scratch_path)
        sync_folder(os.path.dirname(path))

    def move_in(self, path: str, name: str) -> None:
        os.replace(path, self.locate(name))
        sync_folder(os.path.dirname(self.locate(name)))

    def delete(self, names: Sequence[str], *, durably: bool = False) -> None:
        paths = [self.locate(name) for name in names]
        for path in paths:
            _delete(path)
        if durably:
            for folder in set(map(os.path.dirname, paths)):
                with suppress(FileNotFoundError):
                    sync_folder(folder)

    def remove_folder(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(self.locate(folder))

    @contextmanager
    def sink(
        self, stem: str, pack_bytes: int, lanes: int, progress: Progress | None
    ) -> Iterator[_native.Sink]:
        yield _native.Sink.pack_files(self.locate(stem), pack_bytes, lanes)
        sync_folder(os.path.dirname(self.locate(stem)))

    def source(self, names: Sequence[str]) -> _native.Source:
        folder = os.path.join(self.root, "")
        return _native.Source.files([folder + name for name in names], thread_count())

    @contextmanager
    def _open(self, name: str) -> Iterator[BinaryIO]:
        path = self.locate(name)
        if os.path.isdir(path):
            path = os.path.join(path, _WRAPPED)
        with naming(path), open(path, "rb", opener=_open_without_waiting) as file:
            yield file


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Add the path to errors of calls that know only a descriptor."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno is not None:
            error.filename = path
        raise


def make_folder(path: str) -> None:
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path)
    make_folder(parent)
    try:
        os.mkdir(path)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path) from None
    sync_folder(parent)


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with naming(path):
            os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # some mounts have no such call
            raise
    finally:
        os.close(descriptor)


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)  # a named pipe would block for ever


def _write(path: str, pieces: Iterable[bytes]) -> None:
    with naming(path), open(path, "xb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def _create_wrapped(path: str, data: bytes, scratch: str, witness: str) -> None:
    """Renaming a file replaces its target, but renaming a folder onto a full one fails."""
    os.unlink(scratch)
    os.mkdir(scratch)
    _write(os.path.join(scratch, _WRAPPED), [data])
    sync_folder(scratch)
    os.stat(witness)
    try:
        os.rename(scratch, path)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.ENOTDIR):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path) from error
        raise


def _delete(path: str) -> None:
    with suppress(FileNotFoundError):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
