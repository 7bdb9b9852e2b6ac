"""A trial's config as text, which is equal in any process and cluster for an equal config.

Unlike `config=` of a store, it may hold anything, such as spaces, functions and refs. It may also
have been through JSON, which makes lists of tuples and text of keys.
"""

import enum
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from snapshot.errors import tabulate

_DEEPEST = 12
_LONGEST = 60
_ADDRESSES = ("ActorHandle", "ObjectRef", "PlacementGroup")


def of_config(config: Mapping[Any, Any]) -> dict[str, str]:
    return {str(key): of_value(value) for key, value in config.items()}


def of_value(value: object) -> str:
    text = _text(value, ())
    return text if len(text) <= _LONGEST else f"{text[:40]}...{_digest(text.encode())}"


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [key for key in {**new, **old} if old.get(key) != new.get(key)]


def table(keys: list[str], old: Mapping[str, str], new: Mapping[str, str]) -> str:
    return tabulate(
        (key, f"was {old.get(key, 'unset')}", f"is now {new.get(key, 'unset')}") for key in keys
    )


def _text(value: Any, holders: tuple[int, ...]) -> str:
    cls = type(value)
    if id(value) in holders or len(holders) > _DEEPEST or cls.__name__ in _ADDRESSES:
        return cls.__name__
    inner = partial(_text, holders=(*holders, id(value)))
    if isinstance(value, enum.Enum):
        return f"{cls.__name__}.{value.name}"
    if isinstance(value, FunctionType) and value.__name__ == "<lambda>":
        code = value.__code__
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        parts = [code.co_names, constants, *_bound_values(value)]
        return f"lambda {_digest(code.co_code + inner(parts).encode())}"
    if isinstance(value, FunctionType) and "<locals>" in value.__qualname__:
        return f"{value.__module__}:{value.__name__}{inner(_bound_values(value))}"
    if isinstance(value, MethodType):
        return f"{inner(value.__self__)}.{value.__name__}"
    if isinstance(value, type | FunctionType):
        return f"{value.__module__}:{value.__name__}"
    if isinstance(value, partial):
        return f"partial{inner([value.func, value.args, value.keywords])}"
    if isinstance(value, Mapping):
        return f"{{{', '.join(sorted(f'{key}: {inner(each)}' for key, each in value.items()))}}}"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(inner, value)))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inner, value))}]"
    if hasattr(cls, "tobytes") and getattr(value, "ndim", None) and value.dtype != object:
        return f"array{value.shape} {_digest(value.tobytes())}"
    if hasattr(cls, "tolist"):
        return inner(value.tolist())
    if hasattr(value, "__dict__"):  # Private attributes are often caches.
        public = {name: each for name, each in vars(value).items() if not name.startswith("_")}
        return f"{cls.__name__}{inner(public)}"
    return cls.__name__ if " at 0x" in (text := repr(value)) else text


def _bound_values(function: FunctionType) -> list[Any]:
    """What tells apart the functions that one `def` has made."""
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            values.append(cell.cell_contents)
    return values


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
