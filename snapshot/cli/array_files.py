"""Writes npz and safetensors a piece at a time. Their libraries want whole arrays in memory."""

import json
import zipfile
from collections.abc import Callable, Mapping
from typing import IO

import numpy as np

from snapshot import inspection
from snapshot.inspection import arrays as stored_arrays

Arrays = Mapping[str, inspection.Layout]

_ZIP_NAME_BYTES = 65_000
_SAFETENSORS_DTYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


class Npz:
    """Writes arrays in numpy's `.npz` format."""

    def can_hold(self, name: str, layout: inspection.Layout) -> bool:
        return stored_arrays.is_readable(layout) and len(name.encode()) < _ZIP_NAME_BYTES

    def write(self, file: IO[bytes], arrays: Arrays, advance: Callable[[int], None]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name, layout in arrays.items():
                dtype = stored_arrays.native_dtype(layout)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    descr = np.lib.format.dtype_to_descr(dtype)
                    header = {"descr": descr, "fortran_order": False, "shape": layout.shape}
                    np.lib.format.write_array_header_2_0(member, header)
                    for piece in stored_arrays.pieces(layout):
                        member.write(piece.astype(dtype, copy=False).view(np.uint8).data)
                        advance(piece.nbytes)


class Safetensors:
    """Writes arrays in the safetensors format."""

    def can_hold(self, name: str, layout: inspection.Layout) -> bool:
        known = layout.dtype.name.removeprefix(">") in _SAFETENSORS_DTYPES
        return known and name != "__metadata__" and stored_arrays.is_readable(layout)

    def write(self, file: IO[bytes], arrays: Arrays, advance: Callable[[int], None]) -> None:
        # The format allows no gaps, so the widest come first and each array is aligned.
        ordered = sorted(arrays.items(), key=lambda entry: -entry[1].dtype.itemsize)
        header, offset = {}, 0
        for name, layout in ordered:
            dtype = _SAFETENSORS_DTYPES[layout.dtype.name.removeprefix(">")]
            span = [offset, offset := offset + layout.nbytes]
            header[name] = {"dtype": dtype, "shape": layout.shape, "data_offsets": span}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        file.write(len(text).to_bytes(8, "little") + text)
        for _, layout in ordered:
            for piece in stored_arrays.pieces(layout):
                little = piece.byteswap() if piece.dtype.byteorder == ">" else piece
                file.write(little.view(np.uint8).data)
                advance(piece.nbytes)
