"""Storage's calls, as requests to an object store."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeVar

import obstore

from snapshot import _native
from snapshot.storage.backends.base import each
from snapshot.storage.backends.object_store.azure import Azure
from snapshot.storage.backends.object_store.failures import PastTheEnd
from snapshot.storage.backends.object_store.gcs import GoogleCloudStorage
from snapshot.storage.backends.object_store.requests import send
from snapshot.storage.backends.object_store.s3 import S3
from snapshot.storage.backends.object_store.service import Client, Service
from snapshot.storage.backends.object_store.uploading import Uploader
from snapshot.storage.blobs import Buffer, Progress

T = TypeVar("T")

_SERVICES: dict[str, type[Service]] = {"s3": S3, "gcs": GoogleCloudStorage, "azure": Azure}
_UPLOAD_PART_BYTES = 5 << 20
"""The least that S3 and Google allow."""
_MOST_UPLOAD_PARTS = 10_000
_DOWNLOADS_AT_ONCE = 8
_PROBE_SECONDS = 2
_UNLISTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
"""Control characters, and what the XML of a listing cannot carry."""

_lacking_bulk_delete: set[Service] = set()


@dataclass(frozen=True)
class ObjectStoreBackend:
    """The `Backend` for a prefix of a bucket, on any cloud."""

    service: Service
    bucket_url: str
    prefix: str
    remote = True

    @classmethod
    def at(cls, cloud: str, scheme: str, path: str) -> Self:
        """For the URL `SCHEME://BUCKET/PREFIX`, whose `path` is all after the `//`."""
        url = f"{scheme}://{path}"
        bucket, *folders = [step for step in path.split("/") if step] or [""]
        if not bucket or {".", ".."} & set(folders):
            raise ValueError(f"{url!r} is not of the form {scheme}://BUCKET/PREFIX")
        if found := _UNLISTABLE.search(path):
            raise ValueError(f"{url!r} has {found[0]!r}, which a bucket cannot list: drop it")
        service = _SERVICES[cloud].from_environment(bucket)
        return cls(service, f"{scheme}://{bucket}", "/".join(folders))

    def locate(self, name: str = "") -> str:
        return f"{self.bucket_url}/{self._key(name)}".rstrip("/")

    def probe(self, name: str, length: int) -> bytes | None:
        try:
            return self._impatient().read(name, 0, length)
        except OSError:
            return None

    def can_write(self, witness: str, scratch: str) -> bool:
        backend = self._impatient()
        try:
            if backend.size(witness) is None:
                return False
            # Every actor asks at once, and Google allows one write a second to one name.
            with suppress(FileExistsError):
                backend.create(scratch, b"", scratch)
        except OSError:
            return False
        return True

    def read_start(self, name: str, length: int) -> tuple[bytes, int]:
        def request(client: Client, key: str) -> tuple[bytes, int]:
            response = obstore.get(client, key, options={"range": (0, length)})
            size = response.meta["size"]
            return bytes(response.bytes()), size

        try:
            return self._get(name, request)
        except PastTheEnd:
            return b"", 0

    def read(self, name: str, offset: int, length: int) -> bytes:
        return bytes(self._fetch(name, offset, length))

    def size(self, name: str) -> int | None:
        try:
            return self._send("read", name, obstore.head)["size"]
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EINVAL):
                raise
        # The answer to a HEAD has no body to say why it failed. A listing does, if it fails too.
        return self._listed_size(name)

    def sizes(self, names: Sequence[str]) -> Sequence[int | None]:
        folders = list({name.rpartition("/")[0] for name in names})
        listings = dict(zip(folders, each(self, self._list, folders), strict=True))
        return [
            listings[folder].get(file) for folder, _, file in (n.rpartition("/") for n in names)
        ]

    def list(self, folder: str) -> Sequence[str]:
        return tuple(self._list(folder))

    def make_folder(self, folder: str) -> None:
        """A prefix is there when an object has it. A single file of its name would hide it."""
        size = 0
        if self.prefix:
            with suppress(OSError):  # A policy may allow only what is under the prefix.
                size = self._impatient()._send("read", "", obstore.head)["size"]
        if size:
            reason = "A file has this name, so a store cannot have it too: choose another"
            raise NotADirectoryError(errno.ENOTDIR, reason, self.locate())

    def touch(self, name: str) -> None:
        self._send("write", name, lambda client, key: obstore.put(client, key, b""))

    def create(self, name: str, data: bytes, scratch: str, witness: str = "") -> None:
        self._send("write", name, lambda client, key: obstore.put(client, key, data, mode="create"))

    def replace(self, name: str, pieces: Iterable[bytes], scratch: str) -> None:
        data = b"".join(pieces)
        self._send("write", name, lambda client, key: obstore.put(client, key, data))

    def move_in(self, path: str, name: str) -> None:
        """Always in parts: a plain put that had stalled could land on top of a later save."""
        part_bytes = max(_UPLOAD_PART_BYTES, -(-os.path.getsize(path) // _MOST_UPLOAD_PARTS))

        def parts() -> Iterator[bytes]:  # Python code between the parts lets Ctrl-C through.
            with open(path, "rb") as file:
                yield from iter(partial(file.read, part_bytes), b"")

        def request(client: Client, key: str) -> None:
            obstore.put(client, key, parts(), chunk_size=part_bytes, max_concurrency=8)

        self._send("write", name, request)
        os.unlink(path)

    def delete(self, names: Sequence[str], *, durably: bool = False) -> None:
        if not names:
            return
        lacks_it = not self.service.has_bulk_delete or self.service in _lacking_bulk_delete
        if not lacks_it:
            keys = [self._key(name) for name in names]
            try:
                return self._send(
                    "delete", names[0], lambda client, _: obstore.delete(client, keys)
                )
            except OSError as error:
                # obstore stops at the first object that is gone already, which Azure reports.
                if error.errno not in (errno.EINVAL, errno.ENOENT):
                    raise
                lacks_it = error.errno == errno.EINVAL
        plain = replace(self, service=self.service.without_bulk_delete())
        plain._delete_one(names[0])  # If that is denied, so are the others.
        each(self, plain._delete_one, names[1:])
        if lacks_it:
            _lacking_bulk_delete.add(self.service)

    def remove_folder(self, folder: str) -> None:
        """A prefix goes with its last object. A real folder is deleted only if it is empty."""
        if self.service.may_have_folders:
            with suppress(OSError):
                self._impatient()._delete_one(folder)

    @contextmanager
    def sink(
        self, stem: str, pack_bytes: int, lanes: int, progress: Progress | None
    ) -> Iterator[_native.Sink]:
        def upload(number: int, pieces: Sequence[bytes]) -> None:
            def request(client: Client, key: str) -> None:
                multipart = sum(map(len, pieces)) > _UPLOAD_PART_BYTES
                body = iter(pieces) if multipart else b"".join(pieces)
                obstore.put(client, key, body, chunk_size=_UPLOAD_PART_BYTES, max_concurrency=4)

            self._send("write", f"{stem}-{number}.pack", request)

        with closing(Uploader(upload, pack_bytes, progress)) as uploader:
            yield _native.Sink.remote(uploader)

    def source(self, names: Sequence[str]) -> _native.Source:
        def fetch(pack: int, offset: int, length: int) -> Buffer | None:
            try:
                return self._fetch(names[pack], offset, length)
            except FileNotFoundError:
                return None

        return _native.Source.remote(fetch, _DOWNLOADS_AT_ONCE)

    def _fetch(self, name: str, offset: int, length: int) -> Buffer:
        try:
            return self._get(
                name,
                lambda client, key: obstore.get_range(client, key, start=offset, length=length),
            )
        except PastTheEnd:
            return b""

    def _get(self, name: str, request: Callable[[Client, str], T]) -> T:
        """S3 answers 403 for a missing object, unless the caller may list the whole bucket."""
        try:
            return self._send("read", name, request)
        except PermissionError as error:
            try:
                is_there = self._listed_size(name) is not None
            except OSError:
                raise error from None
            if is_there:
                raise
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.locate(name))

    def _listed_size(self, name: str) -> int | None:
        folder, _, file = name.rpartition("/")
        return self._list(folder).get(file)

    def _delete_one(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._send("delete", name, obstore.delete)

    def _list(self, folder: str) -> dict[str, int | None]:
        """Sizes by name, with `None` for folders. obstore follows the pages."""
        found = self._send("list", folder, obstore.list_with_delimiter)
        sizes = {item["path"]: item["size"] for item in found["objects"]}
        paths = dict.fromkeys(found["common_prefixes"]) | sizes
        return {path.rpartition("/")[2]: size for path, size in paths.items()}

    def _impatient(self) -> Self:
        seconds = min(self.service.retry_seconds, _PROBE_SECONDS)
        return replace(self, service=replace(self.service, retry_seconds=seconds))

    def _key(self, name: str) -> str:
        return f"{self.prefix}/{name}".strip("/")

    def _send(self, action: str, name: str, request: Callable[[Client, str], T]) -> T:
        key = self._key(name)
        return send(self.service, action, self.locate(name), lambda client: request(client, key))
