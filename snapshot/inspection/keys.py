"""The steps of paths, as text: `.name` and `['key']`."""

import re
import struct
from collections.abc import Iterable
from typing import Any

from snapshot._native import Term
from snapshot.core import paths
from snapshot.errors import ROOT
from snapshot.inspection.dtypes import dtype_of
from snapshot.inspection.streams import ParsedStream, constructor_of, is_a
from snapshot.inspection.type_names import type_name_of

_STEP = re.compile(r"""\.\w+|\[(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\]'"])*\]""")
_NOT_A_LITERAL = re.compile(r"<[^<>]*>|[A-Za-z_]\w*\.\w")
_SHORT = 64
_KEY_DEPTH = 16
_KEY_BITS = 4096
_NUMBERS = {"b1": "?", "i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I"}
_NUMBERS |= {"i8": "q", "u8": "Q", "f2": "e", "f4": "f", "f8": "d"}


def split(path: str) -> list[str]:
    """The steps of a path that a user wrote, each spelled as a description spells it."""
    if not isinstance(path, str):
        paths.parse(path)
    text = "" if path == ROOT else path
    text = text if text.startswith("[") or not text else f".{text}"
    steps = _STEP.findall(text)
    if "".join(steps) != text:
        paths.parse(path)  # It says what is wrong.
    return [_normal(step) for step in steps]


def _normal(step: str) -> str:
    if step.startswith("."):
        return f"[{int(step[1:])}]" if step[1:].isdecimal() else step  # As in a `state_dict`.
    try:
        return paths.format(paths.parse(step))
    except ValueError:
        if _NOT_A_LITERAL.search(step) or step in ("[nan]", "[inf]", "[-inf]"):
            return step
        raise


def keyed(part: ParsedStream, entries: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """A dict's values by their steps. Keys that are spelled alike are numbered: `[<Node 2>]`."""
    members: dict[str, Any] = {}
    repeats: dict[str, int] = {}
    for key, value in entries:
        short = type(key) is str and len(key) < _SHORT
        step = f"[{key!r}]" if short else f"[{spell_key(part, key)}]"
        if step in members:
            repeats[step] = repeats.get(step, 1) + 1
            step = f"[<{step[1:-1].strip('<>')} {repeats[step]}>]"
        members[step] = value
    return members


def spell_key(part: ParsedStream, key: Any, depth: int = _KEY_DEPTH) -> str:
    """As `paths` spells the object that this term stands for."""
    if constructor_of(key) == "scalar":
        key = number_of(part, key)
    elif is_a(key, "call", "new") and type_name_of(part, key) in ("numpy.str_", "numpy.bytes_"):
        (key,) = part.arguments(key)
    if type(key) is int and key.bit_length() > _KEY_BITS:
        return "<int>"
    if type(key) is not Term:
        text = repr(key)
    elif key.kind == "tuple" and depth:
        items = [spell_key(part, item, depth - 1) for item in part.items(key)]
        text = f"({', '.join(items)}{',' if len(items) == 1 else ''})"
    elif key.constructor == "named" and "." in (name := part.arguments(key)[0].partition(":")[2]):
        text = ".".join(name.split(".")[-2:])  # A member of an enum.
    else:
        text = f"<{type_name_of(part, key).rpartition('.')[2]}>"
    part.spend(len(text) // _SHORT)
    return text


def number_of(part: ParsedStream, scalar: Term) -> Any:
    """A numpy scalar as Python's bool, int or float, or as it is if it is none of them."""
    dtype, data = part.arguments(scalar)
    text = dtype_of(part, dtype).description
    code = _NUMBERS.get(text[1:]) if type(text) is str else None
    if code is None or len(data) != struct.calcsize(f"<{code}"):
        return scalar
    return struct.unpack(text[0].replace("|", "<") + code, data)[0]
