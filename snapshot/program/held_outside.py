"""Which of a loop's objects something else holds too: a caller, a global or a library."""

import sys
from collections.abc import Mapping
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from snapshot.codec.memory.views import address_of
from snapshot.codec.overwriting.keeping import is_tensor
from snapshot.program import places
from snapshot.program.variables import read_frame


def ids_among(variables: Mapping[str, Any]) -> tuple[set[int], set[int]]:
    """Those with more references than the variables' objects make, and views of such memory.

    A tensor with hooks counts among the first: they must not pass to another tensor.
    """
    reach = places.reach(list(variables.values()))
    held = {id(each) for each in reach.held_elsewhere([]) if places.has_place(each)}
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
    parts = places.reach(variables).parts()
    return {id(each): each for each in parts if id(each) in wanted}


def writes_to_a_file(value: Any) -> bool:
    return type(value) is np.memmap and value.flags.writeable and value.mode in ("r+", "w+")


def _is_exposed(array: Any, held: set[int]) -> bool:
    if type(array) is FunctionType:
        return False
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
