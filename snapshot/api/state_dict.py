"""`state_dict`: a saved torch module's weights, read with none of the snapshot's code."""

import os
from collections import OrderedDict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from snapshot.api import rehearsal
from snapshot.errors import RestoreError
from snapshot.inspection import arrays as stored_arrays
from snapshot.inspection.tensors import Sparse, Tensor
from snapshot.pipeline.addresses import Address
from snapshot.pipeline.state_dicts import state_dict_of
from snapshot.storage import StoredSnapshot, naming_newest_whole

if TYPE_CHECKING:
    import torch


def state_dict(
    path: str | os.PathLike[str],
    select: str | None = None,
    *,
    unwrap: bool = True,
    strict: bool = True,
    shards: Iterable[str | os.PathLike[str]] = (),
) -> "OrderedDict[str, torch.Tensor]":
    """A saved torch module's weights, as `load_state_dict` takes them.

    It needs torch, but no Ray and none of the code that the snapshot names, and runs none. The
    tensors are contiguous, on the CPU and in their saved dtypes. Sharded ones come whole.

    Args:
        path: A file, a store for its newest snapshot, or a name such as `runs/a@50`.
        select: The module's path, such as `solvers[0].policy`. By default the only module.
        unwrap: Leave the `module.` of DDP and `DataParallel` and the `_orig_mod.` of
            `torch.compile` out of the keys, at any depth, so that they fit the plain module.
        strict: Refuse a module whose state dict is known to depend on code, such as a hook.
            With `False`, warn and give its plain parameters and buffers.
        shards: If each rank of a sharded module has saved a snapshot of its own, the others.

    Raises:
        RestoreError: There is no module at `select`, there are several and no `select`, a rank is
            missing, or `strict` refuses the module.
        FileNotFoundError: There is no such snapshot.
        CorruptError: It is damaged, foreign or of a newer format.
    """
    if not isinstance(select, str | None):
        raise TypeError(f"select must be a path such as 'solvers[0].policy', not {select!r}")
    if isinstance(shards, str | os.PathLike):
        raise TypeError(f"shards must be a list of the other ranks' snapshots, not {shards!r}")
    stored, *others = map(_open, (path, *shards))
    with naming_newest_whole(stored, *others):
        found = state_dict_of(stored, others, select, unwrap=unwrap, strict=strict)
        distinct = {id(each): each for each in found.tensors.values()}
        tensors = {number: _read(each) for number, each in distinct.items()}
    made: Any = OrderedDict((key, tensors[id(each)]) for key, each in found.tensors.items())
    made._metadata = OrderedDict(found.metadata)
    return made


def _open(path: str | os.PathLike[str]) -> StoredSnapshot:
    address = Address.parse(path)
    with rehearsal.loading(address.place):
        return address.open()


def _read(tensor: Tensor) -> "torch.Tensor":
    import torch

    if isinstance(tensor, Sparse):
        parts: list[Any] = [*map(_read, tensor.parts), tensor.shape]
        # Unchecked indices of a forged file would be followed outside the tensor's memory.
        options: dict[str, Any] = {"device": "cpu", "check_invariants": True}
        if tensor.layout == "sparse_coo":
            return torch.sparse_coo_tensor(*parts, is_coalesced=tensor.is_coalesced, **options)
        return torch.sparse_compressed_tensor(
            *parts, layout=getattr(torch, tensor.layout), **options
        )
    if (dtype := getattr(torch, tensor.dtype.name, None)) is None:
        raise RestoreError(f"torch {torch.__version__} has no {tensor.dtype.name}: use a newer one")
    if tensor.nbytes == 0:
        return torch.empty(tensor.shape, dtype=dtype, device="cpu")
    return torch.from_numpy(stored_arrays.read_bytes(tensor)).view(dtype).view(tensor.shape)
