"""The names and sizes of dtypes, without numpy or torch."""

import math
import re
from dataclasses import dataclass
from typing import Any

from snapshot.inspection.streams import ParsedStream, constructor_of

_NUMPY = re.compile(r"([<>|])([biufcmMSUVO])(\d{0,10})(\[\w{1,16}\])?", re.ASCII)
_BITS = re.compile(r"\d+", re.ASCII)
_NUMBERS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_TIMES = {"m": "timedelta64", "M": "datetime64"}
_DEPTH = 32


@dataclass(frozen=True)
class Dtype:
    """The type of a stored array's elements."""

    name: str
    itemsize: int
    description: Any = None
    """What `numpy.dtype` takes. `None` for those that go by name: torch's and ml_dtypes'."""


def dtype_of(part: ParsedStream, term: Any, depth: int = _DEPTH) -> Dtype:
    """For the dtype argument of any constructor."""
    if type(term) is str:
        return _from_text(term)
    if depth == 0:
        raise ValueError("a dtype is nested too deeply")
    if constructor_of(term) == "named":
        return _from_text(part.arguments(term)[0].rpartition(":")[2])
    if constructor_of(term) != "dtype":
        return Dtype("unknown", 0)
    description = part.plain(part.arguments(term)[0])
    if type(description) is list:
        return Dtype("StringDType", 16)
    if type(description) is tuple and type(description[1]) is dict:
        description = description[1]  # The first is a subclass of `void`, such as `record`.
    if type(description) is tuple:
        base, shape = dtype_of(part, description[0], depth - 1), shape_of(description[1])
        return Dtype(
            f"{base.name}{list(shape)}", base.itemsize * math.prod(shape), (base.description, shape)
        )
    if type(description) is not dict:
        return dtype_of(part, description, depth - 1)
    fields = [dtype_of(part, field, depth - 1) for field in description["formats"]]
    plain = {key: description[key] for key in ("names", "offsets", "itemsize", "aligned")}
    plain["formats"] = [field.description for field in fields]
    if not all(type(name) is str for name in plain["names"]):
        raise ValueError("a field's name is not text")
    named = zip(plain["names"], fields, strict=True)
    name = ", ".join(f"{name}: {field.name}" for name, field in named)
    part.spend(len(name))
    return Dtype(f"({name})", shape_of((plain["itemsize"],))[0], plain)


def _from_text(text: str) -> Dtype:
    if len(text) > 64:
        raise ValueError("the name of a dtype is too long")
    match = _NUMPY.fullmatch(text)
    if match is None:
        bits = _BITS.search(text)
        return Dtype(text, max(1, int(bits[0]) // 8) if bits else 1)
    order, kind, digits, unit = match.groups("")
    size = int(digits or 8) * (4 if kind == "U" else 1)
    if kind in _NUMBERS:
        name = f"{_NUMBERS[kind]}{size * 8}"
    elif kind in _TIMES:
        name = _TIMES[kind] + unit
    else:
        name = {"b": "bool", "O": "object"}.get(kind, kind + digits)
    return Dtype(f">{name}" if order == ">" else name, size, text)


def shape_of(plain: Any) -> tuple[int, ...]:
    if len(plain) > 64 or not all(type(axis) is int and 0 <= axis < 1 << 63 for axis in plain):
        raise ValueError("an array has an impossible shape")
    return tuple(plain)
