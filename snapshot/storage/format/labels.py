"""The step and metadata that a user gives a snapshot."""

import operator
from collections.abc import Mapping
from typing import Any

import msgpack

from snapshot.storage.format import limits

_INTEGERS = range(-(2**63), 2**64)


def check_labels(step: object, metadata: object) -> tuple[int | None, dict[str, Any]]:
    """Return both as the plain data that is stored, or raise `TypeError` or `ValueError`."""
    return check_step(step), check_metadata(metadata)


def check_step(step: Any) -> int | None:
    if step is None:
        return None
    if isinstance(step, bool) or not hasattr(step, "__index__"):
        raise TypeError(f"step must be an integer, not {type(step).__name__}")
    number = operator.index(step)
    if not 0 <= number < 2**63:
        raise ValueError(f"step must be from 0 to 2**63 - 1, not {number}")
    return number


def check_metadata(metadata: object) -> dict[str, Any]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    plain = _plain(metadata, "metadata", limits.METADATA_DEPTH)
    size = len(msgpack.packb(plain, unicode_errors="surrogatepass"))
    if size > limits.METADATA_BYTES:
        raise ValueError(
            f"metadata takes {size:,} bytes and the limit is {limits.METADATA_BYTES:,}; "
            "put large values in the saved object"
        )
    return plain


def _plain(value: Any, path: str, depth: int) -> Any:
    if hasattr(value, "tolist"):  # numpy's and torch's scalars, without importing either
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int):
        if int(value) not in _INTEGERS:
            raise ValueError(f"{path} does not fit in 64 bits; pass it as a string")
        return int(value)
    if not isinstance(value, list | tuple | Mapping):
        raise TypeError(
            f"{path} is a {type(value).__name__}; metadata may hold None, bools, numbers, "
            "strings, lists and dicts"
        )
    if depth == 0:
        raise ValueError(f"metadata is nested more than {limits.METADATA_DEPTH} deep")
    if isinstance(value, Mapping):
        return {_key(k, path): _plain(v, f"{path}[{k!r}]", depth - 1) for k, v in value.items()}
    return [_plain(item, f"{path}[{i}]", depth - 1) for i, item in enumerate(value)]


def _key(key: Any, path: str) -> str | int:
    if not isinstance(key, str) and not hasattr(key, "__index__"):
        raise TypeError(f"{path} has the key {key!r}; keys must be strings or integers")
    return _plain(key, f"a key of {path}", 0)
