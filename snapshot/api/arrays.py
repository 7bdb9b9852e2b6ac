"""`arrays`: the arrays and tensors of a snapshot, read one at a time and with none of its code."""

import os
import threading
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

import numpy as np

from snapshot import inspection
from snapshot.api import rehearsal
from snapshot.errors import ROOT
from snapshot.inspection import arrays as stored_arrays
from snapshot.pipeline.addresses import Address
from snapshot.pipeline.parsing import parse
from snapshot.storage import StoredSnapshot, advice_for, advising


def arrays(path: str | os.PathLike[str], step: int | None = None) -> Mapping[str, np.ndarray]:
    """A lazy, read-only mapping from path to numpy array, for every array and tensor.

    It needs no Ray, no torch and none of the code that the snapshot names, and runs none. Each
    lookup reads and verifies only that array's chunks, and returns a private copy. bfloat16 and
    float8 come as float32, and int4 as int8, which hold them exactly. A sharded JAX array comes
    whole. Arrays of Python objects are left out.

    Args:
        path: A file, a store for its newest snapshot, `"runs/a@50"` or `"runs/a@best"`.
        step: The label of another snapshot of the store.

    Raises:
        FileNotFoundError: There is no such snapshot.
        CorruptError: It is damaged, foreign or of a newer format. A lookup can raise this too.
            For a store, it names the newest whole snapshot.
    """
    address = Address.parse(path)
    if step is not None:
        if address.which is not None:
            raise TypeError(f"{os.fsdecode(path)} names its snapshot already: leave out step=")
        address = Address(address.place, step)
    with rehearsal.loading(address.place):
        return ArrayMap(address.open())


class ArrayMap(Mapping[str, np.ndarray]):
    """Lists an object that has several paths under the shortest. A lookup takes any of them."""

    def __init__(self, stored: StoredSnapshot) -> None:
        self._location = stored.location
        # Once: it reads a whole snapshot, and a salvage may run into many damaged arrays.
        self._advice = cache(lambda: advice_for(stored))
        with advising(self._advice):
            self._parts = parse(stored)
        self._parsing = threading.Lock()

    def __getitem__(self, path: str) -> np.ndarray:
        with advising(self._advice):
            return stored_arrays.read(self._layout(path))

    def __contains__(self, path: object) -> bool:
        try:
            with advising(self._advice):
                self._layout(path)
        except KeyError:
            return False
        return True

    def __iter__(self) -> Iterator[str]:
        return map(str, self._trails)

    def __len__(self) -> int:
        return len(self._trails)

    def __repr__(self) -> str:
        return f"<arrays of {self._location}>"

    @cached_property
    def _trails(self) -> list[inspection.LazyPath]:
        with advising(self._advice), self._parsing:
            return [
                trail
                for trail, _ in stored_arrays.layouts(inspection.LazyPath(), self._parts.root())
            ]

    def _layout(self, path: object) -> inspection.Layout:
        if not isinstance(path, str):
            raise inspection.PathError(f"a key is a path such as 'model.fc.weight', not {path!r}")
        with self._parsing:
            try:
                found = inspection.describe(inspection.find(self._parts.root(), path)[1])
            except ValueError as error:
                raise inspection.PathError(str(error)) from None
        if not isinstance(found.contents, inspection.Layout):
            raise inspection.PathError(f"{path or ROOT} ({found.type_name}) is not an array")
        if not stored_arrays.is_readable(found.contents):
            dtype = found.contents.dtype.name
            raise inspection.PathError(
                f"{path or ROOT} ({dtype}) has no elements that numpy can read"
            )
        return found.contents
