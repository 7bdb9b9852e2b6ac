"""Turns a graph of objects into one pickle stream and borrowed buffers, and back.

`encoding` and `decoding` are the way in. `pickler` picks each value's reducer, and `unpickler` its
builder. `types/` has those, `code/` the names of classes and functions, and `memory/` the blobs.
"""

from snapshot.codec.after_restore import awaited_by_caller
from snapshot.codec.code.name_check import NameClaim, refuted
from snapshot.codec.code.resolve import Bindings, bind, check_header
from snapshot.codec.decoding import Decoded, Frozen, decode, undo_on_failure
from snapshot.codec.encoding import Encoded, Shared, encode
from snapshot.codec.freezing import freeze
from snapshot.codec.overwriting.pairs import Overwrite
from snapshot.codec.readers import MemoryReader

__all__ = [
    "Bindings",
    "Decoded",
    "Encoded",
    "Frozen",
    "MemoryReader",
    "NameClaim",
    "Overwrite",
    "Shared",
    "awaited_by_caller",
    "bind",
    "check_header",
    "decode",
    "encode",
    "freeze",
    "refuted",
    "undo_on_failure",
]
