"""What storage needs of a place that keeps files: a folder, or a prefix of an object store."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Protocol, TypeVar

from snapshot import _native
from snapshot.storage.blobs import Progress

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_AT_ONCE = 16


class Backend(Protocol):
    """Picklable and hashable. Names are relative, with `/` between folders.

    Failures are `OSError`s, and a missing file is a `FileNotFoundError`.
    """

    @property
    def remote(self) -> bool:
        """Whether calls are slow, and one that failed may yet take effect."""

    def locate(self, name: str = "") -> str:
        """The path or URL, for messages."""

    def probe(self, name: str, length: int) -> bytes | None:
        """A file's first bytes, or soon `None` if this process cannot get at them."""

    def can_write(self, witness: str, scratch: str) -> bool:
        """Whether this process sees the one file and may write the other. Answers soon."""

    def read_start(self, name: str, length: int) -> tuple[bytes, int]:
        """Up to `length` leading bytes, and the file's size."""

    def read(self, name: str, offset: int, length: int) -> bytes:
        """Fewer bytes than asked for mean that the file ends there."""

    def size(self, name: str) -> int | None:
        """`None` if there is no such file."""

    def sizes(self, names: Sequence[str]) -> Sequence[int | None]:
        """`size`, for many files in a few folders."""

    def list(self, folder: str) -> Sequence[str]:
        """The files and folders directly inside; none if the folder is missing."""

    def make_folder(self, folder: str) -> None:
        """Durably, with its parents, if it is missing."""

    def touch(self, name: str) -> None:
        """Make an empty file, and its folder. It need not outlast a power cut."""

    def create(self, name: str, data: bytes, scratch: str, witness: str = "") -> None:
        """Publish a whole file, durably, or raise `FileExistsError`.

        One that goes by way of `scratch` gives up if the file `witness` is gone by then.
        """

    def replace(self, name: str, pieces: Iterable[bytes], scratch: str) -> None:
        """Put a whole file in the place of another, atomically and durably."""

    def move_in(self, path: str, name: str) -> None:
        """Replace `name` with a synced local file, atomically and durably.

        Unless the back end is `remote`, the file must lie in the same folder.
        """

    def delete(self, names: Sequence[str], *, durably: bool = False) -> None:
        """Those that are gone already are no error."""

    def remove_folder(self, folder: str) -> None:
        """If it is there and empty."""

    def sink(
        self, stem: str, pack_bytes: int, lanes: int, progress: Progress | None
    ) -> AbstractContextManager[_native.Sink]:
        """For packs named `STEM-N.pack`, whose names are durable once the block is left.

        Up to `lanes` local files are written at once.
        """

    def source(self, names: Sequence[str]) -> _native.Source:
        """For a chunk table whose pack numbers stand for these files."""


def each(backend: Backend, call: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map`, with the calls overlapped where each is a round trip."""
    items = list(items)
    if not backend.remote or len(items) < 2:
        return [call(item) for item in items]
    lanes = min(len(items), REQUESTS_AT_ONCE)

    def run(lane: int) -> list[R]:
        return [call(item) for item in items[lane::lanes]]

    futures = [in_thread(partial(run, lane)) for lane in range(lanes)]
    results = [future.result() for future in futures]
    return [results[index % lanes][index // lanes] for index in range(len(items))]


def in_thread(call: Callable[[], R]) -> Future[R]:
    """An executor would refuse new work while the interpreter waits for a background save."""
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, name="snapshot-request", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # Python 3.12 starts no threads once it is shutting down
        run()
    return future


def thread_count() -> int:
    """Threads for hashing and copying. Past eight, memory and disks are the limit."""
    return _thread_count(int(time.monotonic()))


@lru_cache(maxsize=1)
def _thread_count(second: int) -> int:
    """Finding the container's quota takes as long as a small read."""
    return min(_native.usable_cores(), 8)
