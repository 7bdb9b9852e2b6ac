"""tensordict, in which TorchRL keeps its buffers. Its own pickling saves only where data lies."""

from typing import Any

import torch
from tensordict import (
    LazyStackedTensorDictStore,
    MemoryMappedTensor,
    PersistentTensorDict,
    TensorDictStore,
)

from registry import Registrar
from snapshot.adapters.support.inexact import warn_of

registrar = Registrar("snapshot.tensordict")

_MAPPED = "_snapshot_mapped"
"""On a loaded storage, its copy in shared memory. Views of one storage thus get one copy."""


def _elements(tensor: Any) -> Any:
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.detach()


def _rebuild(data: Any) -> Any:
    """In shared memory and not in the old file, so that no load writes to the user's folder."""
    if data.is_nested or not data.numel() or not data.is_cpu:
        return MemoryMappedTensor.from_tensor(data) if data.is_cpu else data
    storage = data.untyped_storage()
    if not hasattr(storage, _MAPPED):
        whole = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
        setattr(storage, _MAPPED, MemoryMappedTensor.from_tensor(whole))
    mapped = getattr(storage, _MAPPED)
    if data.is_contiguous() and data.nbytes == mapped.nbytes:
        # With the handler, it can be sent to a subprocess again.
        return MemoryMappedTensor._from_handler(mapped._handler, data.dtype, data.shape)
    view = torch.empty(0, dtype=data.dtype, device="cpu")
    return MemoryMappedTensor(
        view.set_(mapped.untyped_storage(), data.storage_offset(), data.shape, data.stride())
    )


def _outside(place: str) -> str:
    return (
        f"its entries stay in {place}, so a load sees them as they are by then: keep "
        "to_tensordict() of it in what is saved, or use a memory-mapped TensorDict"
    )


def _file(entries: Any) -> str:
    # One that was made from an open HDF5 group has no name of its own.
    name = entries.filename or getattr(getattr(entries.file, "file", None), "filename", None)
    return _outside(f"the file {name}" if name else "a file")


registrar.adapter(MemoryMappedTensor, get_state=_elements, rebuild=_rebuild, pickles=True)
warn_of(registrar, PersistentTensorDict, _file)
for _cls in (TensorDictStore, LazyStackedTensorDictStore):
    warn_of(registrar, _cls, lambda _: _outside("the server"))
