"""Carries the driver's adapters to actors that have never run the code that declares them."""

import sys
import warnings
from dataclasses import dataclass, replace
from typing import Any

import ray.cloudpickle

import registry
from snapshot.codec import Frozen
from snapshot.errors import SnapshotWarning
from snapshot.ray_compat import (
    pickling,
)


@dataclass(frozen=True)
class PackedAdapter:
    key: str
    module: str
    name: str
    """With `module`, the name of the class that it adapts."""
    data: bytes


def pack_adapters() -> tuple[PackedAdapter, ...]:
    packed = []
    for adapter in registry.user_adapters():
        try:
            data = ray.cloudpickle.dumps(adapter)
        except Exception as error:
            message = f"the adapter {adapter.key} cannot be sent to actors: {error}"
            warnings.warn(message, SnapshotWarning, stacklevel=2)
        else:
            cls = adapter.cls
            packed.append(PackedAdapter(adapter.key, cls.__module__, cls.__name__, data))
    return tuple(packed)


def install_adapters(packed: tuple[PackedAdapter, ...]) -> None:
    """Unpack those whose class this process knows: the others would only import libraries."""
    if not packed:
        return
    installed = {adapter.key for adapter in registry.user_adapters()}
    carried = {(cls.__module__, cls.__name__) for cls in pickling.classes_carried_by_value()}
    for adapter in packed:
        imported = adapter.module != "__main__" and adapter.module in sys.modules
        known = imported or (adapter.module, adapter.name) in carried
        if known and adapter.key not in installed:
            pickling.loads_keeping_classes(adapter.data)


@dataclass(frozen=True)
class Parcel:
    """Unpickles as its `Frozen`.

    That may hold the main script's classes, which travel by value. Were they unpickled plainly
    where they came from, cloudpickle would overwrite the live classes' attributes.
    """

    frozen: Frozen

    def __reduce__(self) -> tuple[Any, ...]:
        externals = list(self.frozen.externals)
        classes = {i: value for i, value in enumerate(externals) if isinstance(value, type)}
        code = ray.cloudpickle.dumps((self.frozen.bindings, classes))
        # Handles and refs stay outside the bytes, where Ray can count them.
        others = [None if i in classes else value for i, value in enumerate(externals)]
        return _unpack, (replace(self.frozen, bindings=None, externals=others), code)  # type: ignore[arg-type]


def _unpack(frozen: Frozen, code: bytes) -> Frozen:
    bindings, classes = pickling.loads_keeping_classes(code)
    externals = [classes.get(i, value) for i, value in enumerate(frozen.externals)]
    return replace(frozen, bindings=bindings, externals=externals)
