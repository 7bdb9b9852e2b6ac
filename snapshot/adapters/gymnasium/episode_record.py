"""The calls that one episode has made on a simulator, from which a new one is brought as far."""

import copy
import dataclasses
import pickle
import random
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from registry.rng import as_plain
from snapshot.codec.types.rng import restore_globals
from snapshot.core.holdings import SCALARS

_WATCHED_STEPS = 14
"""Reading the global generators takes as long as a small simulator's step. So unless the simulator
has been seen to draw from them, they are watched for only this many steps of each episode."""
_MOST_VALUES, _MOST_BYTES = 1000, 1 << 20
"""A larger attribute is data that the simulator reads, and not a setting."""


class EpisodeRecord:
    """Each call with its arguments, and a checksum of what it returned."""

    _steps = 0

    def __init__(self, draws_globally: bool = False) -> None:
        self.calls: list[tuple[str, Any, int]] = []
        self.draws_globally = draws_globally
        self.rng_states: dict[int, bytes] = {}
        """The global generators before each call that drew from them, by the call's number."""

    @contextmanager
    def recording(self, name: str, argument: Any = None) -> Iterator[list[Any]]:
        """For a block that makes one call, and appends to the list what a replay must repeat."""
        # The simulator or the caller may go on to change an action in place.
        argument, outcome = copy_of(argument), list[Any]()
        watched = self.draws_globally or self._steps < _WATCHED_STEPS
        before = _global_states() if watched else None
        yield outcome
        if watched and before != _global_states():
            self.rng_states[len(self.calls)] = pickle.dumps(before)
            self.draws_globally = True
        self.calls.append((name, argument, checksum(outcome)))
        self._steps += name == "step"

    def before_call(self, number: int) -> None:
        """Put the global generators where that call found them, if it used them."""
        if number in self.rng_states:
            restore_globals(pickle.loads(self.rng_states[number]))


@contextmanager
def global_generators_kept() -> Iterator[None]:
    states = _global_states()
    try:
        yield
    finally:
        restore_globals(states)


def _global_states() -> dict[str, Any]:
    return {"random": random.getstate(), "numpy": as_plain(np.random.get_state(legacy=False))}


def copy_of(value: Any) -> Any:
    if type(value) in SCALARS:
        return value
    is_numbers = type(value) is np.ndarray and not value.dtype.hasobject
    return value.copy("K") if is_numbers else copy.deepcopy(value)


def plain_attributes(simulator: object) -> dict[str, int]:
    """A checksum of each public attribute that consists of numbers, strings and small arrays."""
    public = {name: value for name, value in vars(simulator).items() if not name.startswith("_")}
    return {name: checksum(value) for name, value in public.items() if _is_plain(value)}


def _is_plain(value: object) -> bool:
    values: list[Any] = [value]
    for each in values:
        if type(each) in (dict, list, tuple):
            if len(values) + len(each) > _MOST_VALUES:
                return False
            values += each.items() if type(each) is dict else each
        elif type(each) is np.ndarray or isinstance(each, np.generic):
            if each.dtype.hasobject or each.nbytes > _MOST_BYTES:
                return False
        elif type(each) not in SCALARS:
            return False
    return True


def checksum(value: Any, start: int = 0) -> int:
    """Of the bits of an observation of any space. It is the same in every process."""
    if isinstance(value, Mapping):
        # The order of a dict of agents may be that of a set of their names.
        value = sorted(checksum(item) for item in value.items())
    elif dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, list | tuple):
        for member in value:
            start = checksum(member, start)
        return start
    if isinstance(value, float | np.floating):
        return zlib.crc32(float(value).hex().encode(), start)
    if type(value) in SCALARS:
        return zlib.crc32(repr(value).encode(), start)
    if not hasattr(value, "__array__"):
        return zlib.crc32(type(value).__name__.encode(), start)
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if array.dtype.hasobject:
        return checksum(array.tolist(), start)
    return zlib.crc32(array.tobytes(), start)
