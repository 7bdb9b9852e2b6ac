"""numpy's dtypes and scalars as plain data, which every version of numpy reads alike."""

from typing import Any

import numpy as np

from snapshot.errors import RestoreError
from snapshot.stream_format import stream

_USER_DEFINED = 2
"""`isbuiltin` of a dtype that another package has registered, such as bfloat16."""

# Where C's `long` has 64 bits too, "<i8" means that, which is an equal dtype of another type.
_LONG_LONG = frozenset({np.longlong, np.ulonglong} - {np.int64, np.uint64})

# numpy keeps one instance of each of these for good.
_NATIVE = {
    id(dtype): dtype.str
    for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")
    if dtype.type not in _LONG_LONG
}

make_scalar: Any = np.float64().__reduce__()[0]
"""numpy's own function of a dtype and bytes, wherever this version keeps it."""


def argument(dtype: np.dtype) -> Any:
    """A dtype as a constructor's argument: a string such as `<f4` where that says it all."""
    if text := _NATIVE.get(id(dtype)):
        return text
    return dtype.str if _is_simple(dtype) and dtype.metadata is None else dtype


def reduce_dtype(dtype: Any) -> tuple[Any, ...]:
    description: Any
    if _is_simple(dtype):
        description = dtype.str
    elif dtype.type in _LONG_LONG and dtype.names is None:
        # Not "<q", which the first release cannot list. To it, this is just the dtype inside.
        description = np.dtype(dtype.str)
    elif dtype.subdtype is not None:
        description = (argument(dtype.base), dtype.shape)
    elif dtype.names is not None:
        fields = [dtype.fields[name] for name in dtype.names]
        description = {
            "names": list(dtype.names),
            "formats": [argument(field[0]) for field in fields],
            "offsets": [field[1] for field in fields],
            "titles": [field[2] if len(field) > 2 else None for field in fields],
            "itemsize": dtype.itemsize,
            "aligned": dtype.isalignedstruct,
        }
        if dtype.type is not np.void:
            description = (dtype.type, description)
    elif dtype.kind == "T":
        missing = {"na_object": dtype.na_object} if hasattr(dtype, "na_object") else {}
        description = ["T", {"coerce": dtype.coerce, **missing}]
    elif dtype.isbuiltin == _USER_DEFINED:
        description = dtype.type
    else:
        return dtype.__reduce__()
    return stream.dtype, (description, None if dtype.metadata is None else dict(dtype.metadata))


def make_dtype(description: Any, metadata: dict[str, Any] | None) -> np.dtype:
    if type(description) is list:
        if not hasattr(np.dtypes, "StringDType"):
            raise RestoreError(f"StringDType needs numpy 2, and this is numpy {np.__version__}")
        return np.dtypes.StringDType(**description[1])
    if isinstance(description, np.dtype):
        description = description.str[0] + {"i": "q", "u": "Q"}[description.kind]
    dtype = np.dtype(description)
    return dtype if metadata is None else np.dtype(dtype, metadata=metadata)


def reduce_scalar(scalar: Any) -> Any:
    if id(scalar.dtype) in _NATIVE:
        return stream.scalar, (scalar.dtype, bytes(scalar.data))
    # Through an array, strings would lose the zeros at their end.
    if isinstance(scalar, str):
        return type(scalar), (str.__str__(scalar),)
    if isinstance(scalar, bytes):
        return type(scalar), (bytes.__bytes__(scalar),)
    if scalar.dtype.hasobject:
        return np.ndarray.__getitem__, (np.array(scalar), ())
    return stream.scalar, (scalar.dtype, scalar.tobytes())


def _is_simple(dtype: np.dtype) -> bool:
    return (
        dtype.kind in "biufcmMSUVO"
        and dtype.names is None
        and dtype.subdtype is None
        and dtype.isbuiltin != _USER_DEFINED
        and dtype.type not in _LONG_LONG
        and dtype.type.__module__ == "numpy"
    )
