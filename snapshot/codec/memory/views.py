"""Elements at an address, whoever owns them, and how they become a blob."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot.storage import Blob, Buffer

PIECE_BYTES = 4 << 20
"""The most that is copied at once from memory that cannot be borrowed."""


class Raw:
    """Presents memory at an address to numpy, and keeps alive what owns it."""

    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__array_interface__ = interface


def raw_array(
    owner: object,
    address: int,
    shape: Sequence[int],
    strides: Sequence[int] | None = None,
    typestr: str = "|u1",
    writable: bool = False,
) -> np.ndarray:
    interface = {
        "version": 3,
        "data": (address, not writable),
        "shape": tuple(shape),
        "strides": None if strides is None else tuple(strides),
        "typestr": typestr,
    }
    return np.asarray(Raw(owner, interface))


def address_of(array: np.ndarray) -> int:
    return array.ctypes.data


class View:
    """Elements somewhere in the process's memory. Strides are in bytes."""

    space: Hashable = None
    """Addresses compare only within one space. None is ordinary memory."""

    def __init__(
        self, owner: Any, address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int
    ) -> None:
        self.owner, self.address, self.itemsize = owner, address, itemsize
        self.shape, self.strides = shape, strides
        self.start, self.stop, self.nbytes = address, address + itemsize, itemsize
        for length, stride in zip(shape, strides, strict=True):
            if stride < 0:
                self.start += (length - 1) * stride
            else:
                self.stop += (length - 1) * stride
            if stride:
                self.nbytes *= length

    @property
    def is_tensor(self) -> bool:
        return not isinstance(self.owner, np.ndarray)

    def span(self, start: int, stop: int, owners: object) -> Blob:
        """All the bytes between two addresses."""
        return raw_array(owners, start, (stop - start,))

    def gathered(self, shape: Sequence[int], strides: Sequence[int]) -> Blob:
        """The elements at these strides from the first, one after the other."""
        return _Gathered(self.elements(shape, strides))

    def elements(self, shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
        # numpy copies integers much faster than opaque elements.
        kind = "u" if self.itemsize in (1, 2, 4, 8) else "V"
        return raw_array(self.owner, self.address, shape, strides, f"<{kind}{self.itemsize}")


def slices(array: Any) -> Iterator[Any]:
    """Cut an array or a tensor, in C order, into parts of at most `PIECE_BYTES` or one element."""
    row_bytes = array.nbytes // len(array)
    if row_bytes > PIECE_BYTES and array.ndim > 1:
        for index in range(len(array)):
            yield from slices(array[index])
    else:
        rows = max(1, PIECE_BYTES // row_bytes)
        yield from (array[at : at + rows] for at in range(0, len(array), rows))


@dataclass(frozen=True)
class _Gathered:
    """A blob of a strided array's elements, copied a few megabytes at a time."""

    array: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.array.nbytes

    def pieces(self) -> Iterator[Buffer]:
        return (np.ascontiguousarray(part).view(np.uint8) for part in slices(self.array))


def private_bytes(buffer: Buffer) -> np.ndarray:
    """A blob that was read, as an array which a later save will not take for a user's buffer."""
    data = np.frombuffer(buffer, np.uint8)
    return raw_array([data], address_of(data), data.shape, writable=True)
