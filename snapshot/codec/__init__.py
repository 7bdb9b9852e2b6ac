"""Turns a graph of objects into one pickle stream and borrowed buffers, and back.

The exports load on first use, so that tools which only read paths do not import numpy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from registry.declarations import declare
    from snapshot.codec.code.name_check import NameClaim, refuted
    from snapshot.codec.code.resolve import Bindings, bind, check_header
    from snapshot.codec.decoding import Decoded, decode
    from snapshot.codec.encoding import Encoded, Shared, encode
    from snapshot.codec.freezing import Frozen, freeze
    from snapshot.codec.readers import MemoryReader

__all__ = [
    "Bindings",
    "Decoded",
    "Encoded",
    "Frozen",
    "MemoryReader",
    "NameClaim",
    "Shared",
    "bind",
    "check_header",
    "declare",
    "decode",
    "encode",
    "freeze",
    "refuted",
]

_MODULES = {
    "registry.declarations": ("declare",),
    "snapshot.codec.code.resolve": ("Bindings", "bind", "check_header"),
    "snapshot.codec.code.name_check": ("NameClaim", "refuted"),
    "snapshot.codec.decoding": ("Decoded", "decode"),
    "snapshot.codec.encoding": ("Encoded", "Shared", "encode"),
    "snapshot.codec.freezing": ("Frozen", "freeze"),
    "snapshot.codec.readers": ("MemoryReader",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(module), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
