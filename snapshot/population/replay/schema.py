"""What a buffer holds: its fields and settings, checked once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot.core.validate import not_negative, seconds, whole

NUMBER_KINDS = "biufc"


@dataclass(frozen=True)
class Field:
    """One column of a buffer."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def width(self) -> int:
        """The bytes of one row."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def dtype_code(self) -> str:
        """The dtype as text. `<i8` would turn a `longlong` into an `int64`."""
        return self.dtype.char if self.dtype.char in "qQ" else self.dtype.str


@dataclass(frozen=True)
class Schema:
    """The checked arguments of a buffer."""

    size: int
    fields: tuple[Field, ...]
    alpha: float | None
    eps: float
    timeout: float | None

    def settings(self) -> dict[str, Any]:
        """The arguments of `parse_schema` that give this schema, as plain values."""
        env_dict = {f.name: {"shape": f.shape, "dtype": f.dtype_code} for f in self.fields}
        return {
            "size": self.size,
            "env_dict": env_dict,
            "alpha": self.alpha,
            "eps": self.eps,
            "timeout": self.timeout,
        }


def parse_schema(
    size: object, env_dict: object, alpha: object, eps: object, timeout: object
) -> Schema:
    if not isinstance(env_dict, Mapping):
        raise TypeError(f"env_dict must map field names to dicts, not be {env_dict!r}")
    if not env_dict:
        raise ValueError("env_dict must name at least one field")
    reserved = {"priorities"} if alpha is None else {"priorities", "weights", "indexes"}
    if taken := sorted(reserved.intersection(env_dict)):
        raise ValueError(f"add() or sample() uses the name {taken[0]!r}: give that field another")
    schema = Schema(
        size=whole("size", size, least=1),
        fields=tuple(_parse_field(name, entry) for name, entry in env_dict.items()),
        alpha=None if alpha is None else not_negative("alpha", alpha),
        eps=not_negative("eps", eps),
        timeout=seconds(timeout),
    )
    needed = schema.size * sum(field.width for field in schema.fields)
    if needed >= 2**63:
        raise MemoryError(f"the replay buffer needs {needed} bytes of memory: lower its size")
    return schema


def _parse_field(name: object, entry: object) -> Field:
    if not isinstance(name, str):
        raise TypeError(f"a field's name must be a string, not {name!r}")
    if not isinstance(entry, Mapping):
        raise TypeError(f"field {name!r} must be a dict with 'shape' and 'dtype', not {entry!r}")
    # cpprb writes "add_shape" into an env_dict that it is given.
    if unknown := [key for key in entry if key not in ("shape", "dtype", "add_shape")]:
        raise ValueError(f"field {name!r} has {unknown}; only 'shape' and 'dtype' are known")
    given = entry.get("shape", 1)
    lengths = given if np.iterable(given) else (given,)
    shape = tuple(whole(f"a length in the shape of {name!r}", n, least=1) for n in lengths)
    try:
        dtype = np.dtype(entry.get("dtype", np.float32))
    except TypeError as error:
        raise TypeError(f"field {name!r} needs a numpy dtype: {error}") from None
    if dtype.kind not in NUMBER_KINDS:
        raise TypeError(f"field {name!r} must hold numbers or booleans, not {dtype}")
    return Field(name, shape, dtype.newbyteorder("="))
