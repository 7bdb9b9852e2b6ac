"""A description of an object graph that is several times quicker to take than encoding it.

It tells whether a policy has changed, and whether one policy can be turned into another by
overwriting numbers. It is only a shortcut: a graph that holds anything whose whole state is not
in plain sight has no survey, and goes through the codec.
"""

import functools
import marshal
import sys
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from registry import products
from registry.declarations import is_declared
from snapshot import _native
from snapshot.codec.code.names import name_of
from snapshot.population.policies.storages import is_borrowed

SCALARS = frozenset({type(None), bool, int, float, str, bytes})

# A stash keeps its survey outside the object store, so surveys must be small.
_MAX_ENTRIES = 20_000
_MAX_SCALAR_BYTES = 1 << 14
_MAX_FIXED_BYTES = 1 << 18
_MAX_INLINE_BYTES = 256


@dataclass(frozen=True, eq=False)
class Outline:
    """Types, keys, shapes and sharing. Graphs that agree in these have the same one."""

    description: Hashable


_outlines: "weakref.WeakValueDictionary[Hashable, Outline]" = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Survey:
    outline: Outline
    """Graphs with one outline differ only in what follows."""
    scalars: bytes
    """The scalars in `containers`, marshalled, since `==` takes -0.0 for 0.0 and 1 for True."""
    containers: list[Any]
    """The dicts and lists, instances' attributes among them."""
    leaves: list[Any]
    """The tensors and all but the smallest arrays. Each is contiguous."""
    has_products: bool
    """Whether a recipe built any of it, and so has a record of it elsewhere."""
    borrows: bool
    """Whether a tensor may share memory in a way that only the codec can see."""

    def scalar_places(self) -> Iterator[tuple[Any, Any]]:
        """The container and the key of each scalar, in their order."""
        for container in self.containers:
            items = enumerate(container) if type(container) is list else container.items()
            yield from [(container, key) for key, value in items if type(value) in SCALARS]

    def set_scalars(self, scalars: bytes) -> None:
        """Give the graph the scalars of another with the same outline."""
        if scalars != self.scalars:
            values = marshal.loads(scalars)
            for (container, key), value in zip(self.scalar_places(), values, strict=True):
                container[key] = value


class OpaqueError(Exception):
    pass


def survey(root: object) -> Survey | None:
    if type(root) in SCALARS:
        return None
    try:
        return Surveyor().run(root)
    except OpaqueError:
        return None


class Surveyor:
    """Visits the kinds of object that the native walk does not know.

    Each visit returns the object's entry in the outline, and queues in a tuple what it leads to.
    """

    def __init__(self) -> None:
        self.queue: list[Any] = []
        self.leaves: list[Any] = []
        self.storages: set[int] = set()
        self.borrows = False

    def run(self, root: object) -> Survey:
        self.queue.append(root)
        found = _native.survey(self.queue, self.visit_for, products.tracked, _MAX_ENTRIES)
        if found is None:
            raise OpaqueError
        tape, entries, fixed, scalars, containers, has_products = found
        packed = _marshalled(scalars, _MAX_SCALAR_BYTES)
        description = (tape, _marshalled(fixed), entries)
        try:
            outline = _outlines.setdefault(description, Outline(description))
        except TypeError:  # A constant has no hash.
            raise OpaqueError from None
        return Survey(outline, packed, containers, self.leaves, has_products, self.borrows)

    def visit_for(self, cls: type) -> object:
        kind = kind_of(cls)
        return getattr(self, kind, kind)

    def set_(self, members: set[Any]) -> object:
        if not members:
            return None
        if len(members) > _MAX_ENTRIES or not SCALARS.issuperset(map(type, members)):
            return self.refuse(members)
        return _marshalled(list(members))

    def function(self, function: FunctionType) -> object:
        if name_of(function):
            return function
        try:
            closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
        except ValueError:
            return self.refuse(function)
        given = (closure, function.__defaults__, function.__kwdefaults__, vars(function))
        self.queue.append(given)
        return function.__code__

    def built_in(self, function: BuiltinFunctionType) -> object:
        unbound = isinstance(function.__self__, ModuleType | type | None)
        return function if unbound else self.refuse(function)

    def method(self, method: MethodType) -> None:
        self.queue.append((method.__func__, method.__self__))

    def partial(self, call: Any) -> None:
        self.queue.append((call.func, call.args, call.keywords, vars(call)))

    def number(self, number: np.generic | complex) -> object:
        return np.asarray(number).tobytes()

    def array(self, array: np.ndarray) -> object:
        if array.dtype.hasobject or not array.flags.c_contiguous:
            return self.refuse(array)
        inline = array.tobytes() if array.nbytes <= _MAX_INLINE_BYTES else None
        if inline is None:
            self.leaves.append(array)
        return array.shape, array.dtype, array.flags.writeable, inline

    def tensor(self, tensor: Any) -> object:
        if (
            tensor.layout is not sys.modules["torch"].strided
            or (tensor.is_meta or tensor.is_quantized or tensor.is_nested)
            or (tensor.is_conj() or tensor.is_neg() or not tensor.is_contiguous())
            or (tensor._backward_hooks or tensor._post_accumulate_grad_hooks)
            or not tensor.is_leaf
        ):
            raise OpaqueError
        storage, size = tensor.untyped_storage(), tensor.nbytes
        if storage.nbytes() != size or storage._cdata in self.storages:
            raise OpaqueError
        self.storages.add(storage._cdata)
        self.borrows |= is_borrowed(storage)
        if size:
            self.leaves.append(tensor)
        grad, attributes = tensor.grad, vars(tensor)
        if more := grad is not None or bool(attributes):
            self.queue.append((grad, attributes))
        # The strides of axes of length one are free, and can decide which kernel torch picks.
        layout = (tensor.shape, tensor.stride(), tensor.dtype, tensor.device)
        return layout, tensor.requires_grad, more

    def refuse(self, obj: object) -> object:
        raise OpaqueError


@functools.lru_cache(maxsize=512)
def kind_of(cls: Any) -> str:
    """How instances of `cls` are visited: by the surveyor's method of this name, or natively."""
    visits: dict[type, str] = {
        **dict.fromkeys(SCALARS, "scalar"),
        tuple: "tuple",
        list: "list",
        dict: "dict",
        OrderedDict: "ordered_dict",
        defaultdict: "default_dict",
        complex: "number",
        set: "set_",
        frozenset: "set_",
        FunctionType: "function",
        BuiltinFunctionType: "built_in",
        MethodType: "method",
        functools.partial: "partial",
        SimpleNamespace: "instance",
        np.ndarray: "array",
    }
    if torch := sys.modules.get("torch"):
        visits |= dict.fromkeys((torch.Tensor, torch.nn.Parameter), "tensor")
        visits |= dict.fromkeys((torch.dtype, torch.device, torch.Size), "constant")
    if cls in visits:
        return visits[cls]
    if issubclass(cls, type | Enum | np.dtype):
        return "constant"
    if issubclass(cls, np.number | np.bool_) and not issubclass(cls, np.timedelta64):
        return "number"
    return "instance" if _is_only_attributes(cls) else "refuse"


def _is_only_attributes(cls: Any) -> bool:
    """Whether an instance has room for nothing but its `__dict__`, and no hooks to be run."""
    return (
        cls.__basicsize__ == _Plain.__basicsize__
        and cls.__dictoffset__ != 0
        and cls.__itemsize__ == 0
        and cls.__reduce_ex__ is object.__reduce_ex__
        and cls.__reduce__ is object.__reduce__
        and not any(vars(base).get("__slots__") for base in cls.__mro__)
        and not is_declared(cls)
    )


class _Plain:
    pass


def _marshalled(scalars: list[Any], most_bytes: int = _MAX_FIXED_BYTES) -> bytes:
    packed = marshal.dumps(scalars, 2)  # Later versions also record which objects are shared.
    if len(packed) > most_bytes:
        raise OpaqueError
    return packed
