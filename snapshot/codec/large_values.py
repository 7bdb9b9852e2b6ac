"""The file that the pickler writes to. It takes large bytes and strings out of the stream."""

import pickle
import struct
from typing import Any

from snapshot.storage import Blob

_KINDS = {
    pickle.BINBYTES: ("<I", b"bytes"),
    pickle.BINBYTES8: ("<Q", b"bytes"),
    pickle.BYTEARRAY8: ("<Q", b"bytearray"),
    pickle.BINUNICODE: ("<I", b"str"),
    pickle.BINUNICODE8: ("<Q", b"str"),
}
_FRAME_HEADER = struct.Struct("<cQ")


class LargeValueFile:
    """Collects the stream, and appends each large value to `blobs`, uncopied.

    No hook of the pickler sees an exact `bytes`, but it writes one of 64 KiB or more in a way of
    its own: it ends the frame, writes the opcode and length after it, and passes the object
    itself to the next `write`. That opcode is replaced here by a persistent id.
    """

    def __init__(self, blobs: list[Blob]) -> None:
        self.stream = bytearray()
        self._blobs = blobs
        self._unframed = b""

    def write(self, data: Any) -> None:
        if type(data) is pickle.PickleBuffer:
            data = data.raw()
        if self._unframed and self._divert(data):
            self._unframed = b""
            return
        start = 0 if self.stream else len(pickle.PROTO) + 1
        if data[start : start + 1] == pickle.FRAME:
            start += _FRAME_HEADER.size + _FRAME_HEADER.unpack_from(data, start)[1]
        self._unframed = bytes(data[start:])
        self.stream += data

    def _divert(self, data: Any) -> bool:
        for opcode, (length, kind) in _KINDS.items():
            if len(data) >> 8 * struct.calcsize(length):
                continue
            announcement = opcode + struct.pack(length, len(data))
            if self._unframed.endswith(announcement):
                del self.stream[-len(announcement) :]
                self.stream += pickle.SHORT_BINUNICODE + bytes([len(kind)]) + kind
                self.stream += pickle.BININT + struct.pack("<i", len(self._blobs))
                self.stream += pickle.TUPLE2 + pickle.BINPERSID
                self._blobs.append(data)
                return True
        return False
