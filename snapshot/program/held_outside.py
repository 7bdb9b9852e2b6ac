"""Which of a loop's objects something else holds too: a caller, a global or a library."""

import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

import numpy as np

from snapshot._native import Reach
from snapshot.codec.memory.views import address_of
from snapshot.codec.overwriting.keeping import is_tensor
from snapshot.core.holdings import CODE, SCALARS
from snapshot.program.places import is_data
from snapshot.program.variables import read_frame


def ids_among(variables: Mapping[str, Any]) -> tuple[set[int], set[int]]:
    """Those with more references than the variables' objects make, and views of such memory.

    A tensor with hooks counts among the first: they must not pass to another tensor.
    """
    reach = Reach(list(variables.values()), _referents_of, sys.maxsize)
    held = {id(each) for each in reach.held_elsewhere([]) if is_data(each)}
    views = {id(each) for each in reach.special() if _is_exposed(each, held)}
    held |= {id(each) for each in reach.special() if _has_hooks(each)}
    return held, views - held


def address(value: Any) -> int | None:
    """Of an array's or a tensor's first element."""
    if not is_tensor(value):
        return address_of(value) if issubclass(type(value), np.ndarray) else None
    native = sys.modules["torch"]._C
    with native.DisableTorchFunctionSubclass():
        return value.data_ptr() if native._has_storage(value) else None


def on_the_stack(frame: FrameType | None, wanted: set[int]) -> dict[int, Any]:
    """By id, those of the objects that this frame or its callers hold."""
    variables = []
    while frame is not None:
        variables.append(read_frame(frame))
        frame = frame.f_back
    parts = Reach(variables, _referents_of, sys.maxsize).parts()
    return {id(each): each for each in parts if id(each) in wanted}


def writes_to_a_file(value: Any) -> bool:
    return type(value) is np.memmap and value.flags.writeable and value.mode in ("r+", "w+")


def _referents_of(cls: type) -> bool | Callable[[Any], list[Any]]:
    if issubclass(cls, np.ndarray):
        return _in_array
    if issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ())):
        return lambda _: []
    return cls not in SCALARS and not issubclass(cls, CODE)


def _in_array(array: Any) -> list[Any]:
    if array.base is not None:
        return [array.base]
    return list(np.asarray(array).flat) if array.dtype == object else []


def _is_exposed(array: Any, held: set[int]) -> bool:
    if not is_tensor(array):
        return id(array.base) in held or writes_to_a_file(array)
    native = sys.modules["torch"]._C
    with native.DisableTorchFunctionSubclass():
        has_storage = native._has_storage(array)
        return has_storage and native._storage_Use_Count(native._storage_address(array)) > 1


def _has_hooks(array: Any) -> bool:
    if not is_tensor(array):
        return False
    with sys.modules["torch"]._C.DisableTorchFunctionSubclass():
        return bool(array._backward_hooks or array._post_accumulate_grad_hooks)
