"""The steps that lead to the values of a saved dict, from the terms of its keys."""

import struct
from collections.abc import Iterable
from typing import Any

from snapshot._native import Term
from snapshot.core import paths
from snapshot.core.program_names import ProgramName
from snapshot.inspection.dtypes import dtype_of
from snapshot.inspection.streams import ParsedStream, constructor_of, is_a
from snapshot.inspection.type_names import text_of, type_name_of

_SHORT = 64
_KEY_DEPTH = 16
_NUMBERS = {"b1": "?", "i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I"}
_NUMBERS |= {"i8": "q", "u8": "Q", "f2": "e", "f4": "f", "f8": "d"}


def keyed(part: ParsedStream, entries: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """A dict's values by their steps. Keys that are spelled alike are numbered: `[<Node 2>]`."""
    members: dict[str, Any] = {}
    repeats: dict[str, int] = {}
    for key, value in entries:
        short = type(key) is str and len(key) < _SHORT
        step = f"[{key!r}]" if short else paths.item(plain_key(part, key))
        if step in members:
            repeats[step] = repeats.get(step, 1) + 1
            step = f"[<{step[1:-1].strip('<>')} {repeats[step]}>]"
        members[step] = value
    return members


def plain_key(part: ParsedStream, key: Any, depth: int = _KEY_DEPTH) -> Any:
    """A value that `paths` spells as it would the key that this term stands for."""
    if constructor_of(key) == "scalar":
        key = number_of(part, key)
    elif is_a(key, "call", "new") and type_name_of(part, key) in ("numpy.str_", "numpy.bytes_"):
        (key,) = part.arguments(key)
    elif constructor_of(key) == "program_name":
        key = str(ProgramName(*map(text_of, part.arguments(key))))
    if is_a(key, "tuple") and depth:
        return tuple(plain_key(part, item, depth - 1) for item in part.items(key))
    if constructor_of(key) == "named" and "." in (name := part.arguments(key)[0].partition(":")[2]):
        key = paths.Spelled(".".join(name.split(".")[-2:]))  # A member of an enum.
    elif type(key) is Term:
        key = paths.Spelled(f"<{type_name_of(part, key).rpartition('.')[2]}>")
    if isinstance(key, str | bytes):
        part.spend(len(key) // _SHORT)
    elif type(key) is int:
        part.spend(key.bit_length() // (8 * _SHORT))
    return key


def number_of(part: ParsedStream, scalar: Term) -> Any:
    """A numpy scalar as Python's bool, int or float, or as it is if it is none of them."""
    dtype, data = part.arguments(scalar)
    text = dtype_of(part, dtype).description
    code = _NUMBERS.get(text[1:]) if type(text) is str else None
    if code is None or len(data) != struct.calcsize(f"<{code}"):
        return scalar
    return struct.unpack(text[0].replace("|", "<") + code, data)[0]
