"""Where the elements of a saved JAX array lie."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from snapshot.inspection.dtypes import dtype_of, shape_of
from snapshot.inspection.model import Layout
from snapshot.inspection.streams import ParsedStream, Value


def of_shards(shape: Any, starts: Any, shards: Sequence[Any], devices: str) -> Layout:
    """From the arguments of `jax_array`."""
    first, shape = shards[0], shape_of(shape)
    if len(shards) == 1 and first.shape == shape:
        return replace(first, device=devices)
    placed = tuple(zip(map(shape_of, starts), shards, strict=True))
    whole = Layout(first.part, first.dtype, shape, device=devices, shards=placed)
    if {each.dtype.name for each in shards} != {first.dtype.name} or (
        sum(each.nbytes for each in shards) != whole.nbytes
    ):
        raise ValueError("the shards of an array do not make it up")
    return whole


def of_pickled(part: ParsedStream, state: Any) -> Layout:
    """From the state of a numpy array, which JAX's own pickling holds in a stream of format 1."""
    _, shape, dtype, is_fortran, data = part.items(state)
    shape, dtype = shape_of(part.plain(shape)), dtype_of(part, dtype)
    strides = [dtype.itemsize]
    for length in shape[:-1]:
        strides.append(strides[-1] * length)
    order = strides if is_fortran and shape else None
    return Layout(part, dtype, shape, owner=Value(part, data), strides=order, device="cpu")
