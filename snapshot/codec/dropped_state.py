"""`dropped-state`: a class's own pickling leaves out an actor handle or a random generator."""

import random
import sys
from collections import Counter, deque
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from registry.attributes import every_attribute
from registry.declarations import declaration_of
from registry.rng import is_rng
from registry.type_names import module_of
from snapshot.codec.code.names import type_name
from snapshot.codec.copied_state import CopiedState
from snapshot.codec.counters import counters_held
from snapshot.codec.types.instance_state import is_dataclass_default, own_method
from snapshot.core import paths
from snapshot.core.holdings import CODE, SCALARS
from snapshot.core.notices import DROPPED_STATE
from snapshot.errors import Notice

_METHODS = ("__reduce_ex__", "__reduce__", "__getstate__")
_DEPTH = 3
_WIDTH = 32
_MOST_VALUES = 256
"""How many are looked at below one attribute, or in one state."""
_FULL_SEARCHES = 32
"""After this many in vain, an attribute is looked at only for its own type."""
_MOST_ALIKE = 1000


@dataclass(frozen=True)
class _Dropped:
    """A handle or a generator that its holder's state lacks."""

    holder: object
    attribute: str
    way: tuple[object, ...]
    """From the attribute's value to the handle or the generator."""


class DroppedState:
    """Compares the instances of one stream with what their own pickling gave."""

    def __init__(self) -> None:
        self._dropped: list[_Dropped] = []
        self._copied = CopiedState()
        self._in_vain: Counter[tuple[type, str]] = Counter()
        self._found: Counter[tuple[type, str]] = Counter()
        self._is_sought: dict[type, bool] = {}

    def watching(self, cls: type, reducer: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`reducer` itself, unless `cls` has pickling of its own."""
        if _own_pickling(cls) is None:
            return reducer
        transient = declaration_of(cls).transient

        def reduce(obj: object) -> Any:
            with counters_held(obj):
                reduction = reducer(obj)
            if type(reduction) is tuple:
                self._compare(obj, reduction[1:3], transient)
            return reduction

        return reduce

    def compare(self, obj: object, state: object) -> None:
        """For an instance that is saved in place."""
        if _own_pickling(type(obj)):
            self._compare(obj, ((), state), declaration_of(type(obj)).transient)

    def _compare(self, obj: object, saved: tuple[Any, ...], transient: frozenset[str]) -> None:
        try:
            state = saved[-1] if type(saved[-1]) is dict else {}
            for name, value in every_attribute(obj).items():
                if not (type(value) in SCALARS or state.get(name) is value or name in transient):
                    self._copied.compare(obj, name, value, state.get(name))
                    self._look_into(obj, name, value, saved)
        except (RecursionError, MemoryError):
            raise
        except Exception:
            return  # A check must not fail a save.

    def _look_into(self, obj: object, name: str, value: object, saved: object) -> None:
        key = type(obj), name
        if self._in_vain[key] >= _FULL_SEARCHES and self._is_sought.get(type(value)) is False:
            return
        if self._found[key] >= _MOST_ALIKE:
            return
        self._is_sought[type(value)] = _is_handle(value) or is_rng(value)
        ways = [way for way in _ways(value, obj) if _is_handle(way[-1]) or _is_own_rng(way[-1])]
        if ways:
            kept = [way[-1] for way in _ways(saved, obj, 2 * _DEPTH)]
            ids = set(map(id, kept))
            unchanged = set(map(id, every_attribute(obj).values()))
            dropped = {id(way[-1]) for way in ways}
            others = (v for v in kept if id(v) not in unchanged and id(v) not in dropped)
            has_position = any(map(_may_be_a_position, others))
            ways = [
                way
                for way in ways
                if ids.isdisjoint(map(id, way)) and (_is_handle(way[-1]) or not has_position)
            ]
        self._dropped += [_Dropped(obj, name, way) for way in ways]
        (self._found if ways else self._in_vain)[key] += 1

    def notices(
        self, written: Callable[[], Container[int]], externals: Sequence[object]
    ) -> list[tuple[object, Notice]]:
        """With their holders. What the stream has by another way is not lost."""
        copied = self._copied.notices(written)
        if not self._dropped:
            return copied
        actors = {each for each in externals if _is_handle(each)}
        found: dict[tuple[int, str], tuple[object, Notice]] = {}
        for each in self._dropped:
            value = each.way[-1]
            if any(id(step) in written() for step in each.way):
                continue
            if not (_is_handle(value) and (value in actors or _is_own_actor(value))):
                found.setdefault((id(each.holder), each.attribute), (each.holder, _notice(each)))
        return [*found.values(), *copied]


def _notice(dropped: _Dropped) -> Notice:
    cls, value = type(dropped.holder), dropped.way[-1]
    what = "an actor handle" if _is_handle(value) else "a random generator"
    reason = (
        f"is not saved, since {cls.__name__}.{_own_pickling(cls)} drops {what} in "
        f"{dropped.attribute!r}: keep it in the state, or give the class an adapter, or list it "
        "in transient="
    )
    path = paths.format([paths.member(dropped.attribute)])
    return Notice(path, type_name(type(value)), reason, DROPPED_STATE)


def _own_pickling(cls: type) -> str | None:
    """The name of the method by which a class outside the standard library picks its state."""
    for base in cls.__mro__:
        if module_of(base).partition(".")[0] not in sys.stdlib_module_names:
            for name in _METHODS:
                if (method := own_method(base, name)) and not is_dataclass_default(method):
                    return name
    return None


def _ways(start: object, holder: object, depth: int = _DEPTH) -> Iterator[tuple[object, ...]]:
    """To `start` and the values near it, nearest first."""
    ways: list[tuple[object, ...]] = [(start,)]
    seen = {id(start), id(holder)}
    for way in ways if start is not holder else ():
        yield way
        if len(way) <= depth and len(ways) < _MOST_VALUES:
            for member in _members(way[-1]):
                if id(member) not in seen:
                    seen.add(id(member))
                    ways.append((*way, member))


def _members(value: Any) -> list[object]:
    cls = type(value)
    if cls in SCALARS or issubclass(cls, CODE) or _is_handle(value) or is_rng(value):
        return []
    if issubclass(cls, dict):
        return list(islice(dict.values(value), _MOST_VALUES))
    for base in (list, tuple, set, frozenset, deque):
        if issubclass(cls, base):
            return list(islice(base.__iter__(value), _WIDTH))
    transient = declaration_of(cls).transient
    return [member for name, member in every_attribute(value).items() if name not in transient]


def _is_handle(value: object) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("ray.actor"), "ActorHandle", ()))


def _is_own_actor(handle: Any) -> bool:
    with suppress(Exception):
        return bool(handle == sys.modules["ray"].get_runtime_context().current_actor)
    return False


def _is_own_rng(value: Any) -> bool:
    """The global generators are saved anyway."""
    torch = sys.modules.get("torch")
    if torch is not None and type(value) is torch.Generator:
        return all(
            value is not g for g in (torch.default_generator, *torch.cuda.default_generators)
        )
    if issubclass(type(value), random.Random):
        return value is not vars(random)["_inst"] and not isinstance(value, random.SystemRandom)
    return (
        is_rng(value)
        and not isinstance(value, np.random.SeedSequence)
        and value is not np.random.mtrand._rand
    )


def _may_be_a_position(value: Any) -> bool:
    """Whether it has the look of a generator's state, as a copy, as numbers or encoded."""
    cls = type(value)
    if cls is int:
        return bool(value >> 64 > 0)
    if cls in (bytes, bytearray, str):
        return len(value) >= 64
    if cls in (tuple, list):
        return len(value) >= 624 and all(type(word) is int for word in value[:_WIDTH])
    if cls is dict:
        return "bit_generator" in value
    if cls is np.ndarray or cls is getattr(sys.modules.get("torch"), "Tensor", None):
        return value.ndim == 1 and "uint" in str(value.dtype)
    return is_rng(value) or issubclass(cls, random.Random)
