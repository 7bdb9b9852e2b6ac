"""Writes a state dict as `torch.save` does, a piece at a time and without importing torch.

The file is a zip archive: a pickle that names each tensor's storage, and one member for each of
those. The pickle calls only what `torch.load(weights_only=True)` allows.
"""

import math
import pickle
import struct
import sys
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from snapshot.inspection import Layout
from snapshot.inspection import arrays as stored_arrays
from snapshot.inspection.state_dicts import StateDict
from snapshot.inspection.tensors import Sparse, Tensor

_PROTOCOL = 2
_ALIGNMENT = 64
"""Of a storage in the file, for `torch.load(mmap=True)`."""
_HEADER_BYTES = 30 + 4 + 20
"""Of a member, less its name: the fixed fields, those of the padding, and those of zip64."""
_PADDING_ID = 0x4246


def storages(state: StateDict) -> list[Layout]:
    """A tied tensor is stored once."""
    layouts = (
        layout
        for tensor in state.tensors.values()
        for layout in (tensor.parts if isinstance(tensor, Sparse) else [tensor])
    )
    return list({id(layout): layout for layout in layouts}.values())


def write(file: IO[bytes], state: StateDict, advance: Callable[[int], None]) -> None:
    layouts = storages(state)
    numbers = {id(layout): number for number, layout in enumerate(layouts)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member("data.pkl"), _pickled(state, numbers))
        archive.writestr(_member("byteorder"), sys.byteorder)
        archive.writestr(_member("version"), "3\n")
        for number, layout in enumerate(layouts):
            info = _member(f"data/{number}")
            padding = -(file.tell() + _HEADER_BYTES + len(info.filename)) % _ALIGNMENT
            info.extra = struct.pack("<HH", _PADDING_ID, padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=True) as member:
                for piece in stored_arrays.pieces(layout):
                    member.write(piece.view(np.uint8).data)
                    advance(piece.nbytes)


def _member(name: str) -> zipfile.ZipInfo:
    """It has no time of its own, so equal weights make equal files."""
    return zipfile.ZipInfo(f"archive/{name}")


def _pickled(state: StateDict, numbers: Mapping[int, int]) -> bytes:
    """By opcodes, since a pickler would import each function that it names."""
    tensors = _ordered({key: _tensor(each, numbers) for key, each in state.tensors.items()})
    metadata = _ordered({name: _plain(each) for name, each in state.metadata.items()})
    attributes = pickle.EMPTY_DICT + _plain("_metadata") + metadata + pickle.SETITEM
    return pickle.PROTO + bytes([_PROTOCOL]) + tensors + attributes + pickle.BUILD + pickle.STOP


def _tensor(tensor: Tensor, numbers: Mapping[int, int]) -> bytes:
    if isinstance(tensor, Sparse):
        layout = _call("torch.serialization", "_get_layout", _plain(f"torch.{tensor.layout}"))
        data = [*(_tensor(part, numbers) for part in tensor.parts), _plain(tensor.shape)]
        data += [_plain(tensor.is_coalesced)] if tensor.layout == "sparse_coo" else []
        return _call("torch._utils", "_rebuild_sparse_tensor", layout, _tuple(*data))
    place = map(_plain, (str(numbers[id(tensor)]), "cpu", tensor.nbytes))
    storage = _tuple(_plain("storage"), _global("torch.storage", "UntypedStorage"), *place)
    lengths = [max(length, 1) for length in tensor.shape]
    strides = tuple(math.prod(lengths[axis + 1 :]) for axis in range(len(lengths)))
    return _call(
        "torch._utils",
        "_rebuild_tensor_v3",
        storage + pickle.BINPERSID,
        *map(_plain, (0, tensor.shape, strides, False)),
        _ordered({}),
        _global("torch", tensor.dtype.name),
    )


def _ordered(items: Mapping[str, bytes]) -> bytes:
    pairs = b"".join(_plain(key) + value + pickle.SETITEM for key, value in items.items())
    return _call("collections", "OrderedDict") + pairs


def _call(module: str, name: str, *arguments: bytes) -> bytes:
    return _global(module, name) + _tuple(*arguments) + pickle.REDUCE


def _global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _plain(value: Any) -> bytes:
    return pickle.dumps(value, _PROTOCOL)[2:-1]
