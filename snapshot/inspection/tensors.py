"""The tensors of a state dict, as layouts that can be read without torch."""

from dataclasses import dataclass, replace
from typing import TypeAlias

from snapshot.inspection.dtypes import shape_of
from snapshot.inspection.members import describe
from snapshot.inspection.model import Description, Layout
from snapshot.inspection.streams import Value, constructor_of

_DTYPES = {"bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"}
_DTYPES |= {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
_DTYPES |= {f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")}
_OPAQUE_DTYPES = {"complex32", "float4_e2m1fn_x2"}
"""numpy has no equal of these, so they are copied as bytes.

No name outside the two sets is taken: a file for `torch.load` has it as the name of a global.
"""


class UnreadableTensor(Exception):
    """Says of a value why its elements cannot be given."""


@dataclass(frozen=True)
class Sparse:
    """A sparse tensor."""

    layout: str
    """torch's name for it, such as `sparse_csr`."""
    shape: tuple[int, ...]
    is_coalesced: bool
    parts: tuple[Layout, ...]
    """The indices, and then the values."""


Tensor: TypeAlias = Layout | Sparse


def tensor_of(value: Description) -> Tensor:
    part, term = value.part, value.term
    with part.explaining():
        if constructor_of(term) == "tensor_as":
            term = part.arguments(term)[1]
        if constructor_of(term) != "sparse_tensor":
            return dense(value)
        layout, shape, is_coalesced, *parts = part.arguments(term)
        layouts = tuple(dense(describe(Value(part, each))) for each in parts)
        return Sparse(layout, shape_of(part.plain(shape)), is_coalesced is True, layouts)


def dense(value: Description) -> Layout:
    layout = value.contents
    if "Uninitialized" in value.type_name:
        raise UnreadableTensor("belongs to a lazy module that has not had its first input")
    if not isinstance(layout, Layout) or layout.device is None:
        raise UnreadableTensor(f"is not a plain tensor: {value.type_name} builds it")
    if not layout.has_elements:
        raise UnreadableTensor("is on the meta device, and has no elements")
    dtype = layout.dtype
    if dtype.name in _OPAQUE_DTYPES and not layout.flags:
        return replace(layout, dtype=replace(dtype, description=f"|V{dtype.itemsize}"))
    if dtype.name not in _DTYPES or dtype.description is not None:
        raise UnreadableTensor(f"has the dtype {dtype.name}, which only a load can read")
    return layout
