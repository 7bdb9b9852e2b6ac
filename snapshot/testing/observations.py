"""What `observe` returns, as a flat record that can be compared in any process."""

import hashlib
import pickle
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from snapshot.core import paths
from snapshot.errors import ROOT

Observation = dict[str, "Leaf"]
_Steps = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Leaf:
    """One value of an observation, in a form that compares exactly."""

    text: str
    """Says all about a scalar; the type of a container; the dtype and shape of an array."""
    array: np.ndarray | None = None


def record(value: object) -> Observation:
    """Copy every leaf of `value`, by path."""
    return dict(_leaves(value, (), frozenset()))


def first_difference(original: Observation, resumed: Observation) -> str | None:
    """Where two records first differ, and how. Numbers are equal only if their bits are."""
    for path in dict.fromkeys([*original, *resumed]):
        one, other = (side.get(path, Leaf("nothing")) for side in (original, resumed))
        if one.text != other.text:
            return _describe(path, one.text, other.text)
        if one.array is not None and other.array is not None:
            unequal = np.flatnonzero((_bytes(one.array) != _bytes(other.array)).any(axis=1))
            if unequal.size:
                index = tuple(map(int, np.unravel_index(unequal[0], one.array.shape)))
                place = f"{path}{list(index)}" if index else path
                values = (repr(array[index].item()) for array in (one.array, other.array))
                count = f" ({unequal.size} of {one.array.size} elements differ)"
                return _describe(place, *values) + count
    return None


def _describe(path: str, original: str, resumed: str) -> str:
    return f"{path or ROOT} is {original} in the original, but {resumed} in the resumed copy"


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, array.itemsize)


def _leaves(value: Any, at: _Steps, holders: frozenset[int]) -> Iterator[tuple[str, Leaf]]:
    ray = sys.modules.get("ray")
    if ray is not None and isinstance(value, ray.ObjectRef):
        value = ray.get(value)
    if id(value) in holders:
        yield paths.format(at), Leaf("an object that holds it")
    elif (leaf := _as_leaf(value)) is not None:
        yield paths.format(at), leaf
    else:
        yield paths.format(at), Leaf(f"a {type(value).__name__}")
        for step, member in _members(value, at):
            yield from _leaves(member, (*at, step), holders | {id(value)})


def _as_leaf(value: Any) -> Leaf | None:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        tensor = value.detach().cpu().to_dense().resolve_conj()
        # numpy lacks the narrow floats, and float32 holds each of them exactly.
        narrow = tensor.is_floating_point() and tensor.element_size() < 4
        array = (tensor.float() if narrow else tensor).numpy().copy()
        return Leaf(f"a {value.dtype} tensor of shape {array.shape}", array)
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.Array):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        array = np.array(jax.random.key_data(value) if is_key else value)
        return Leaf(f"a JAX array of type {jax.typeof(value)!r}", array)
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return Leaf(f"a {value.dtype} array of shape {value.shape}", value.copy())
    if isinstance(value, bytes | bytearray) and len(value) > 64:
        return Leaf(f"{len(value)} bytes with SHA-256 {hashlib.sha256(value).hexdigest()}")
    if isinstance(value, set | frozenset):
        return Leaf(f"{{{', '.join(sorted(map(repr, value)))}}}")
    if isinstance(value, type | FunctionType):
        return Leaf(value.__qualname__)
    if value is None or isinstance(value, int | float | complex | str | bytes | np.generic | Enum):
        return Leaf(repr(value))
    return None


def _members(value: Any, at: _Steps) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for position, (key, member) in enumerate(value.items()):
            # Keys that a path cannot spell would all look alike.
            spelled = "<" not in paths.item(key) or isinstance(key, str)
            yield paths.item(key if spelled else (type(key).__name__, position)), member
    elif isinstance(value, list | tuple):
        yield from ((paths.item(position), member) for position, member in enumerate(value))
    else:
        yield from _state_of(value, at)


def _state_of(value: Any, at: _Steps) -> Iterator[tuple[str, Any]]:
    """Any other object is what pickle would keep of it, whatever its `==` says."""
    try:
        reduced = value.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"observe() returned a {type(value).__name__} at {paths.format(at) or ROOT}, which "
            "cannot be compared: return numbers, strings, arrays, tensors or containers of them"
        ) from error
    if isinstance(reduced, str):
        yield paths.attribute("name"), reduced
        return
    _, arguments, state, items, entries = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):
        yield from ((paths.attribute(str(name)), member) for name, member in state.items())
    else:
        yield paths.attribute("state"), state
    yield paths.attribute("arguments"), arguments
    yield from ((paths.item(position), member) for position, member in enumerate(items or ()))
    yield from ((paths.item(key), member) for key, member in entries or ())
