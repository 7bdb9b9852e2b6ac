"""Gathers a writer's output into packs, and uploads a few at a time."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from snapshot.storage.backends.base import in_thread
from snapshot.storage.blobs import Progress

_MOST_PACK_BYTES = 16 << 20
"""A pack stays in memory until it has arrived, so that it can be sent again."""
_PACKS_IN_FLIGHT = 3


class Uploader:
    """What the native writer calls, from several threads. It waits when the network lags."""

    def __init__(
        self, upload: Callable[[int, list[bytes]], None], pack_bytes: int, progress: Progress | None
    ) -> None:
        self._upload = upload
        self._pack_bytes = min(pack_bytes, _MOST_PACK_BYTES)
        self._progress = progress
        self._lock = threading.Lock()
        self._pieces: list[bytes] = []
        self._sizes: list[int] = []
        self._in_flight: deque[Future[None]] = deque()

    def put(self, data: bytes) -> tuple[int, int]:
        """Return the pack and the offset that these bytes will have."""
        with self._lock:
            if not self._pieces:
                self._sizes.append(0)
            place = len(self._sizes) - 1, self._sizes[-1]
            self._pieces.append(data)
            self._sizes[-1] += len(data)
            if self._sizes[-1] >= self._pack_bytes:
                self._send()
            return place

    def finish(self) -> list[int]:
        if self._pieces:
            self._send()
        while self._in_flight:
            self._wait_for_oldest()
            if self._progress:
                self._progress()
        return self._sizes

    def close(self) -> None:
        """Wait out the uploads under way, so that none lands after its draft is cleared."""
        while self._in_flight:
            self._in_flight.popleft().exception()

    def _wait_for_oldest(self) -> None:
        self._in_flight[0].result()  # a failure stays in the queue, for the other threads to meet
        self._in_flight.popleft()

    def _send(self) -> None:
        if len(self._in_flight) >= _PACKS_IN_FLIGHT:
            self._wait_for_oldest()
        pieces, self._pieces = self._pieces, []
        self._in_flight.append(in_thread(partial(self._upload, len(self._sizes) - 1, pieces)))
