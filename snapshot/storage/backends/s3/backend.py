"""Storage's calls, as S3 requests."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import obstore
from obstore.store import S3Store

from snapshot import _native
from snapshot.storage.backends.base import each
from snapshot.storage.backends.s3.requests import PastTheEnd, send
from snapshot.storage.backends.s3.settings import Service
from snapshot.storage.backends.s3.uploading import Uploader
from snapshot.storage.blobs import Buffer, Progress

T = TypeVar("T")

_UPLOAD_PART_BYTES = 5 << 20
"""The least that S3 allows."""
_DOWNLOADS_AT_ONCE = 8
_PROBE_SECONDS = 2
_UNLISTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
"""Control characters, and what the XML of a listing cannot carry."""


@dataclass(frozen=True)
class S3Backend:
    """The `Backend` for a prefix of an S3 bucket."""

    service: Service
    bucket: str
    prefix: str
    remote = True

    @classmethod
    def at(cls, path: str) -> Self:
        """For `BUCKET/PREFIX`."""
        bucket, *folders = [step for step in path.split("/") if step] or [""]
        if not bucket or {".", ".."} & set(folders):
            raise ValueError(f"{'s3://' + path!r} is not of the form s3://BUCKET/PREFIX")
        if found := _UNLISTABLE.search(path):
            raise ValueError(f"{'s3://' + path!r} has {found[0]!r}, which S3 cannot list: drop it")
        return cls(Service.from_environment(), bucket, "/".join(folders))

    def locate(self, name: str = "") -> str:
        return f"s3://{self.bucket}/{self._key(name)}".rstrip("/")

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
            backend.touch(scratch)
        except OSError:
            return False
        return True

    def read_start(self, name: str, length: int) -> tuple[bytes, int]:
        def request(client: S3Store, key: str) -> tuple[bytes, int]:
            response = obstore.get(client, key, options={"range": (0, length)})
            size = response.meta["size"]
            return bytes(response.bytes()), size

        try:
            return self._send(name, request)
        except PastTheEnd:
            return b"", 0

    def read(self, name: str, offset: int, length: int) -> bytes:
        return bytes(self._fetch(name, offset, length))

    def size(self, name: str) -> int | None:
        try:
            return self._send(name, obstore.head)["size"]
        except FileNotFoundError:
            return None

    def sizes(self, names: Sequence[str]) -> Sequence[int | None]:
        folders = list({name.rpartition("/")[0] for name in names})
        listings = dict(zip(folders, each(self, self._list, folders), strict=True))
        return [
            listings[folder].get(file) for folder, _, file in (n.rpartition("/") for n in names)
        ]

    def list(self, folder: str) -> Sequence[str]:
        return tuple(self._list(folder))

    def make_folder(self, folder: str) -> None:
        """A prefix is there when an object has it."""

    def touch(self, name: str) -> None:
        self._send(name, lambda client, key: obstore.put(client, key, b""))

    def create(self, name: str, data: bytes, scratch: str, witness: str = "") -> None:
        self._send(name, lambda client, key: obstore.put(client, key, data, mode="create"))

    def replace(self, name: str, pieces: Iterable[bytes], scratch: str) -> None:
        data = b"".join(pieces)
        self._send(name, lambda client, key: obstore.put(client, key, data))

    def delete(self, names: Sequence[str], *, durably: bool = False) -> None:
        if keys := [self._key(name) for name in names]:
            self._send(names[0], lambda client, _: obstore.delete(client, keys))

    def remove_folder(self, folder: str) -> None:
        """A prefix goes with its last object."""

    @contextmanager
    def sink(self, stem: str, pack_bytes: int, progress: Progress | None) -> Iterator[_native.Sink]:
        def upload(number: int, pieces: Sequence[bytes]) -> None:
            def request(client: S3Store, key: str) -> None:
                multipart = sum(map(len, pieces)) > _UPLOAD_PART_BYTES
                body = iter(pieces) if multipart else b"".join(pieces)
                obstore.put(client, key, body, chunk_size=_UPLOAD_PART_BYTES, max_concurrency=4)

            self._send(f"{stem}-{number}.pack", request)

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
            return self._send(
                name,
                lambda client, key: obstore.get_range(client, key, start=offset, length=length),
            )
        except PastTheEnd:
            return b""

    def _list(self, folder: str) -> dict[str, int | None]:
        """Sizes by name, with `None` for folders. obstore follows the pages."""
        found = self._send(folder, lambda client, key: obstore.list_with_delimiter(client, key))
        sizes = {item["path"]: item["size"] for item in found["objects"]}
        paths = dict.fromkeys(found["common_prefixes"]) | sizes
        return {path.rpartition("/")[2]: size for path, size in paths.items()}

    def _impatient(self) -> Self:
        seconds = min(self.service.retry_seconds, _PROBE_SECONDS)
        return replace(self, service=replace(self.service, retry_seconds=seconds))

    def _key(self, name: str) -> str:
        return f"{self.prefix}/{name}".strip("/")

    def _send(self, name: str, request: Callable[[S3Store, str], T]) -> T:
        key = self._key(name)
        return send(
            self.service, self.bucket, self.locate(name), lambda client: request(client, key)
        )
