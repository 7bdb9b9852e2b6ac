"""A digest of all that can be seen of a policy.

A factory's arguments may leave more behind than its `set_state` overwrites: another activation,
a fixed random projection. Equal fingerprints after a pour show that these did not.
"""

import hashlib
import sys
from itertools import chain
from types import FunctionType
from typing import Any

import numpy as np

from snapshot.population.policies.likeness import checksum_of
from snapshot.population.policies.survey import SCALARS, OpaqueError, Surveyor


def fingerprint(policy: object) -> str | None:
    """None if the policy has too many parts."""
    try:
        seen = _LenientSurveyor().run(policy)
    except OpaqueError:
        return None
    digest = hashlib.sha256(repr(seen.outline.description).encode() + seen.scalars)
    for leaf in seen.leaves:
        digest.update(checksum_of(leaf))
    return digest.hexdigest()[:32]


class _LenientSurveyor(Surveyor):
    """Overlooks gradients and the order of keys, which no `set_state` is expected to keep."""

    def dict(self, mapping: Any) -> None:
        named = all(type(key) is str for key in mapping)
        items = sorted(mapping.items()) if named else mapping.items()
        self.queue.append(tuple(chain.from_iterable(items)))

    ordered_dict = dict

    def default_dict(self, mapping: Any) -> None:
        self.dict(mapping)
        self.queue.append((mapping.default_factory,))

    def set_(self, members: set[Any]) -> object:
        return tuple(sorted(repr(member) for member in members if type(member) in SCALARS))

    def function(self, function: FunctionType) -> object:
        super().function(function)
        return function.__module__, function.__qualname__, function.__code__.co_firstlineno

    def array(self, array: np.ndarray) -> object:
        return super().array(array if array.flags.c_contiguous else array.copy())

    def tensor(self, tensor: Any) -> object:
        if tensor.layout is sys.modules["torch"].strided and tensor.numel() and not tensor.is_meta:
            self.leaves.append(tensor.detach().contiguous())
        return tensor.shape, tensor.dtype, tensor.device, tensor.requires_grad

    def refuse(self, obj: object) -> object:
        """Of a lock, a socket or a native object only the type can be seen."""
        return None
