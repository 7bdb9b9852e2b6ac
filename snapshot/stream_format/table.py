"""Blob 1 of a part, of which only the places that are asked for are unpacked."""

from collections.abc import Sequence
from typing import Any

import msgpack

_PLACE_BYTES = 1024
"""Enough for 64 strides."""


class LazyTable:
    """Reads the table of a stream that is not trusted, in bounded memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._starts: list[int] = []
        self._lists: dict[str, slice] = {}
        unpacker = msgpack.Unpacker(
            max_buffer_size=max(len(data), 1), max_array_len=0, max_map_len=0
        )
        unpacker.feed(data)
        try:
            for _ in range(unpacker.read_map_header()):
                key, start = unpacker.unpack(), unpacker.tell()
                if key == "places":
                    self._index_places(unpacker)
                else:
                    unpacker.skip()
                    self._lists[key] = slice(start, unpacker.tell())
        except msgpack.UnpackException as error:
            raise ValueError(f"its table is no msgpack: {error!r}") from None

    def _index_places(self, unpacker: Any) -> None:
        count, skip, tell = unpacker.read_array_header(), unpacker.skip, unpacker.tell
        self._starts = [tell()]
        for _ in range(count):
            skip()
            self._starts.append(tell())

    def place(self, view: Any) -> tuple[int, int, Sequence[int] | None]:
        """Its blob, the offset of its first element, and its strides if it is not in C order."""
        if type(view) is not int or not 0 <= view < len(self._starts) - 1:
            raise ValueError("it names a view that is not in its table")
        start, stop = self._starts[view : view + 2]
        blob, offset, strides = msgpack.unpackb(self._data[start : min(stop, start + _PLACE_BYTES)])
        if not all(type(number) is int for number in (blob, offset, *(strides or ()))):
            raise ValueError("a place in its table is not made of numbers")
        return blob, offset, strides

    def blob_lists(self) -> dict[str, list[int]]:
        """All its other entries, such as `eager`."""
        return {key: msgpack.unpackb(self._data[span]) for key, span in self._lists.items()}


Place = tuple[int, int, Sequence[int] | None]
"""Where a view is: its blob, the offset of its first element, and its strides if not C order."""
