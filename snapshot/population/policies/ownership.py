"""Finds out whether anything outside a policy refers to any part of it.

The method is the cycle collector's: count the references that the parts make to each other, and
see whether Python has counted more. A doubt counts as a reference, since that costs only a rebuild.
"""

import functools
import gc
import hashlib
import logging
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from enum import Enum
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from registry import Registrar, products
from registry.type_names import module_of
from snapshot._native import Reach
from snapshot.population.policies.fastpath.memory import is_borrowed, mark_decoded
from snapshot.population.policies.fastpath.structure import SCALARS
from snapshot.ray_compat import if_imported

_MAX_PARTS = 200_000
_SHARED_TYPES = (
    *SCALARS,
    *(complex, type, ModuleType, CodeType, Enum, range, type(...), weakref.ref),
    *(np.dtype, np.generic, np.ufunc, logging.Logger, Registrar),
)
"""Shared by design, and no part of a policy's state."""
_SHARED_MODULES = ("gymnasium.spaces", "typing", *if_imported.HANDLE_MODULES)
_IMMUTABLE = (tuple, frozenset, FunctionType, BuiltinFunctionType)
"""Others may hold one of these, if it leads to no part that can change."""


class ReachableObjects:
    """Everything that a policy is made of, less the settings that were passed to its recipe."""

    def __init__(self, policy: object) -> None:
        origin = products.origin_of(policy)
        given = None if origin is None else _reach([origin.call.args, origin.call.kwargs])
        if given is not None and any(type(part) is not FunctionType for part in given.special()):
            given = None  # Arrays and tensors are more than settings: they may be the very weights.
        self._reach = _reach([policy], skipped=given)

    def weight_shapes(self) -> str:
        """A digest of the shapes and types of the weights, which an optimizer's state repeats."""
        weights = [t for t in self._tensors() if isinstance(t, sys.modules["torch"].nn.Parameter)]
        weights = weights or [p for p in self._reach.special() if type(p) is not FunctionType]
        kinds = {(tuple(w.shape), w.dtype, getattr(w, "device", "cpu")) for w in weights if w.ndim}
        return hashlib.sha256(repr(sorted(map(str, kinds))).encode()).hexdigest()[:16]

    def can_be_overwritten(self, own: list[list[Any]]) -> bool:
        """Whether nothing else would see it. References from the lists in `own` do not count."""
        if len(self._reach) > _MAX_PARTS:
            return False
        exposed = _reach(self._reach.held_elsewhere(own)).parts()
        if any(part in self._reach and not isinstance(part, _IMMUTABLE) for part in exposed):
            return False
        return _can_write_to(self._tensors())

    def mark_decoded(self) -> None:
        """Note that the tensors were just decoded."""
        mark_decoded(t.untyped_storage() for t in self._tensors() if _is_dense(t))

    def clear_gradients(self) -> None:
        for tensor in self._tensors():
            if tensor.is_leaf:
                tensor.grad = None

    def _tensors(self) -> list[Any]:
        return [part for part in self._reach.special() if _is_tensor(type(part))]


def _can_write_to(tensors: list[Any]) -> bool:
    """A `state_dict()` or a view refers to a tensor's memory, and not to the tensor."""
    # The next policy could not be trained in a tensor from inference mode.
    if not all(_is_dense(tensor) and not tensor.is_inference() for tensor in tensors):
        return False
    for storage, count in Counter(t.untyped_storage() for t in tensors).items():
        # One more for the storage's own Python object.
        if sys.modules["torch"]._C._storage_Use_Count(storage._cdata) > count + 1:
            return False
        if is_borrowed(storage) or (storage.device.type == "cpu" and storage.is_shared()):
            return False
    return True


def _reach(roots: list[Any], skipped: Reach | None = None) -> Reach:
    return Reach(roots, _referents_of, _MAX_PARTS, skipped)


@functools.lru_cache(maxsize=512)
def _referents_of(cls: type) -> bool | Callable[[Any], list[Any]]:
    """Whether instances can be parts; a function where the collector sees the wrong referents."""
    torch = sys.modules.get("torch")
    constants = (torch.dtype, torch.device, torch.layout) if torch else ()
    if issubclass(cls, _SHARED_TYPES + constants) or module_of(cls).startswith(_SHARED_MODULES):
        return False
    if _is_tensor(cls):
        return lambda tensor: [*gc.get_referents(tensor), tensor.grad if tensor.is_leaf else None]
    if issubclass(cls, np.ndarray):
        return lambda array: [array.base, *(array.flat if array.dtype == object else ())]
    if cls is FunctionType:
        return lambda function: [function.__closure__]
    return True


def _is_tensor(cls: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(cls, torch.Tensor)


def _is_dense(tensor: Any) -> bool:
    return tensor.layout is sys.modules["torch"].strided
