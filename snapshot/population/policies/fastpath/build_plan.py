"""Makes graphs with the structure of a given one, without decoding or running user code."""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, Self

from snapshot.codec.code.names import name_of
from snapshot.population.policies.fastpath.structure import (
    SCALARS,
    Scan,
    UnsupportedGraphError,
    kind_of,
)

Fill = Callable[[Any, list[Any]], object]


@dataclass
class BuildPlan:
    """The steps that make a new graph of one structure from its scalars.

    Each object has a number. A build makes empty objects, then tuples, and then fills the former.
    """

    slots: int
    """How many scalars there are. They have the first numbers."""
    constants: list[Any] = field(default_factory=list)
    """For each later number, the object if every build shares it."""
    makers: list[tuple[int, Callable[[], object]]] = field(default_factory=list)
    tuples: list[tuple[int, list[int]]] = field(default_factory=list)
    fills: list[tuple[int, Fill, list[int]]] = field(default_factory=list)
    root: int = 0
    leaves: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, root: object, scan: Scan) -> Self:
        """Supports containers, plain instances, constants and CPU tensors, and raises otherwise."""
        places = {(id(held), key): n for n, (held, key) in enumerate(scan.scalar_places())}
        plan = cls(len(places))
        planner = _Planner(plan, places)
        plan.root = planner.number(root)
        while planner.unfilled:
            planner.fill(planner.unfilled.pop())
        plan.leaves = list(map(planner.number, scan.leaves))
        return plan

    def build(self, scalars: list[Any]) -> tuple[Any, list[Any]]:
        """A new graph, and its leaves, whose memory is yet to be written."""
        objects = scalars + self.constants
        pick = objects.__getitem__
        for number, make in self.makers:
            objects[number] = make()
        for number, items in self.tuples:
            objects[number] = tuple(map(pick, items))
        for number, fill, contents in self.fills:
            fill(objects[number], list(map(pick, contents)))
        return objects[self.root], list(map(pick, self.leaves))


class _Planner:
    """Walks a graph, and adds to a plan the steps that make each object."""

    def __init__(self, plan: BuildPlan, places: dict[tuple[int, Any], int]) -> None:
        self.unfilled: list[Any] = []
        self._plan = plan
        self._places = places
        self._numbers: dict[int, int] = {}

    def number(self, obj: Any) -> int:
        if id(obj) in self._numbers:
            return self._numbers[id(obj)]
        plan = self._plan
        number = self._numbers[id(obj)] = plan.slots + len(plan.constants)
        plan.constants.append(obj if (constant := _is_constant(obj)) else None)
        if type(obj) is tuple:
            plan.tuples.append((number, list(map(self.number, obj))))
        elif not constant:
            plan.makers.append((number, _maker_for(obj)))
            self.unfilled.append(obj)
        return number

    def fill(self, obj: Any) -> None:
        fill: Fill
        match _kind(obj):
            case "list":
                fill, contents = list.extend, [self._value(obj, at) for at in range(len(obj))]
            case "dict" | "ordered_dict" | "default_dict":
                fill = _fill_mapping
                contents = [n for key in obj for n in (self.number(key), self._value(obj, key))]
            case "instance":
                fill, contents = _fill_instance, [self.number(vars(obj))]
            case "tensor" if obj.grad is not None or vars(obj):
                fill, contents = _fill_tensor, [self.number(obj.grad), self.number(vars(obj))]
            case _:
                return
        if contents:
            self._plan.fills.append((self.number(obj), fill, contents))

    def _value(self, container: Any, key: Any) -> int:
        value = container[key]
        return self._places[id(container), key] if type(value) in SCALARS else self.number(value)


def _kind(obj: object) -> str:
    cls: Any = type(obj)
    return kind_of(cls)


def _is_constant(obj: object) -> bool:
    if type(obj) is FunctionType:
        return name_of(obj) is not None
    return _kind(obj) in ("scalar", "constant", "number", "built_in") or type(obj) is frozenset


def _maker_for(obj: Any) -> Callable[[], object]:
    cls = type(obj)
    match _kind(obj):
        case "list" | "dict" | "ordered_dict":
            return cls
        case "default_dict" if _is_constant(obj.default_factory):
            return partial(defaultdict, obj.default_factory)
        case "set_":
            return partial(set, list(obj))
        case "instance" if not _runs_code(cls):
            return partial(object.__new__, cls)
        case "tensor" if obj.is_cpu:
            return _tensor_maker(obj)
    raise UnsupportedGraphError


def _runs_code(cls: Any) -> bool:
    """Whether making an instance, using it as a key or dropping it would run the class's code."""
    return (
        cls.__new__ is not object.__new__
        or cls.__hash__ not in (None, object.__hash__)
        or hasattr(cls, "__del__")
    )


def _tensor_maker(tensor: Any) -> Callable[[], object]:
    torch, cls, requires_grad = sys.modules["torch"], type(tensor), tensor.requires_grad
    empty = partial(
        torch.empty_strided, tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device
    )
    if cls is torch.Tensor:
        return partial(empty, requires_grad=requires_grad)
    return lambda: torch.Tensor._make_subclass(cls, empty(), requires_grad)


def _fill_mapping(mapping: Any, contents: list[Any]) -> None:
    mapping.update(zip(contents[::2], contents[1::2], strict=True))


def _fill_instance(obj: object, contents: list[Any]) -> None:
    object.__setattr__(obj, "__dict__", *contents)


def _fill_tensor(tensor: Any, contents: list[Any]) -> None:
    tensor.grad, tensor.__dict__ = contents
