"""A reader that gives a share of a part's blobs."""

import mmap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from snapshot.storage import Buffer, Progress

if TYPE_CHECKING:
    from snapshot.storage.blobs import Reader


class Window(NamedTuple):
    """A range of a blob's bytes."""

    start: int
    stop: int


class PartialReader:
    """Each blob is a window on the original, or is replaced, or is empty."""

    def __init__(
        self, reader: "Reader", windows: Mapping[int, Window], replaced: Mapping[int, bytes]
    ) -> None:
        self._reader, self._windows, self._replaced = reader, windows, replaced
        self.sizes = [0] * len(reader.sizes)
        for index, (start, stop) in windows.items():
            self.sizes[index] = stop - start
        for index, data in replaced.items():
            self.sizes[index] = len(data)

    def read(self, indices: Sequence[int], progress: Progress | None = None) -> list[memoryview]:
        whole = [index for index in indices if self._is_whole(index)]
        read = dict(zip(whole, self._reader.read(whole, progress), strict=True))
        return [read[index] if index in read else self._copy(index, progress) for index in indices]

    def read_bytes(self, index: int, progress: Progress | None = None) -> bytes:
        if self._is_whole(index):
            return self._reader.read_bytes(index, progress)
        return self._replaced.get(index) or bytes(self._copy(index, progress))

    def read_into(
        self, index: int, target: Buffer, offset: int = 0, progress: Progress | None = None
    ) -> None:
        if index in self._replaced:
            view = memoryview(target).cast("B")
            view[:] = self._replaced[index][offset : offset + len(view)]
        else:
            self._reader.read_into(index, target, self._windows[index].start + offset, progress)

    def _is_whole(self, index: int) -> bool:
        return self._windows.get(index) == (0, self._reader.sizes[index])

    def _copy(self, index: int, progress: Progress | None) -> memoryview:
        if self.sizes[index] == 0:
            return memoryview(bytearray())
        view = memoryview(mmap.mmap(-1, self.sizes[index], flags=mmap.MAP_PRIVATE))
        self.read_into(index, view, 0, progress)
        return view
