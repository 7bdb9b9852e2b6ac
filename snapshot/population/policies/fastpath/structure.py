"""Scans an object graph, several times faster than the codec encodes it.

A scan splits the graph into its structure, its scalars, and its leaves (tensors and arrays). It
reads attributes and asks no rule or pickling method: `eligible` says when that is enough.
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
from typing import Any, NoReturn

import numpy as np

from registry import products
from snapshot import _native
from snapshot.codec.code.names import name_of
from snapshot.population.policies.fastpath.memory import is_borrowed

SCALARS = frozenset({type(None), bool, int, float, str, bytes})

# A stash keeps its structure and scalars outside the object store, so they must be small.
_MAX_ENTRIES = 20_000
_MAX_SCALAR_BYTES = 1 << 14
_MAX_FIXED_BYTES = 1 << 18
_MAX_INLINE_BYTES = 256


@dataclass(frozen=True, eq=False)
class Structure:
    """Types, keys, shapes and sharing. Graphs that agree in these have the same one."""

    classes: frozenset[type]
    """The types of its objects that a rule could cover, and their metaclasses."""
    code: tuple[object, ...]
    """The classes and the named functions that it refers to."""
    keys: frozenset[object]
    """The scalars that are keys, names of attributes or items of tuples."""
    has_products: bool
    """Whether a recipe built any of its instances."""


_structures: "weakref.WeakValueDictionary[Hashable, Structure]" = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Scan:
    """One live graph, split into what it shares with others like it and what is its own."""

    structure: Structure
    """Graphs with one structure differ only in what follows."""
    scalars: bytes
    """The scalars in `containers`, marshalled, since `==` takes -0.0 for 0.0 and 1 for True."""
    containers: list[Any]
    """The dicts and lists, instances' attributes among them."""
    leaves: list[Any]
    """The tensors and all but the smallest arrays. Each is contiguous."""
    borrows: bool
    """Whether a tensor may share memory in a way that only the codec can see."""

    def scalar_places(self) -> Iterator[tuple[Any, Any]]:
        """The container and the key of each scalar, in their order."""
        for container in self.containers:
            items = enumerate(container) if type(container) is list else container.items()
            yield from [(container, key) for key, value in items if type(value) in SCALARS]

    def set_scalars(self, scalars: bytes) -> None:
        """Give the graph the scalars of another with the same structure."""
        if scalars != self.scalars:
            values = marshal.loads(scalars)
            for (container, key), value in zip(self.scalar_places(), values, strict=True):
                container[key] = value


class UnsupportedGraphError(Exception):
    """Ends a scan, or the making of a template, at an object that only the codec can handle."""


def scan_graph(root: object) -> Scan | None:
    """None if the graph is too large, or has an object with state outside its attributes."""
    if type(root) in SCALARS:
        return None
    try:
        return _Scanner().run(root)
    except UnsupportedGraphError:
        return None


class _Scanner:
    """Visits the kinds of object that the native walk does not know.

    Each visit returns the object's entry in the structure, and queues in a tuple what it leads to.
    """

    def __init__(self) -> None:
        self.queue: list[Any] = []
        self.leaves: list[Any] = []
        self.storages: set[int] = set()
        self.classes: set[type] = set()
        self.borrows = False

    def run(self, root: object) -> Scan:
        self.queue.append(root)
        found = _native.survey(self.queue, self.visit_for, products.tracked, _MAX_ENTRIES)
        if found is None:
            raise UnsupportedGraphError
        tape, entries, fixed, scalars, containers, has_products = found
        packed = _marshalled(scalars, _MAX_SCALAR_BYTES)
        description = (tape, _marshalled(fixed), entries)
        try:
            structure = _structures.get(description)
        except TypeError:  # A constant has no hash.
            raise UnsupportedGraphError from None
        if structure is None:
            classes = self.classes - products.UNTRACEABLE
            classes |= {type(cls) for cls in classes}
            code = {id(e): e for e in entries if isinstance(e, type | FunctionType)}
            structure = _structures[description] = Structure(
                frozenset(classes), tuple(code.values()), frozenset(fixed), has_products
            )
        return Scan(structure, packed, containers, self.leaves, self.borrows)

    def visit_for(self, cls: type) -> object:
        self.classes.add(cls)
        kind = kind_of(cls)
        return getattr(self, kind, kind)

    def set_(self, members: set[Any]) -> object:
        if not members:
            return None
        if len(members) > _MAX_ENTRIES or not SCALARS.issuperset(map(type, members)):
            raise UnsupportedGraphError
        return _marshalled(list(members))

    def function(self, function: FunctionType) -> object:
        if name_of(function):
            return function
        try:
            closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
        except ValueError:
            raise UnsupportedGraphError from None
        # The attributes of a recipe's product lead to the recipe, which `eligible` rejects.
        given = (closure, function.__defaults__, function.__kwdefaults__, vars(function))
        self.queue.append(given)
        return function.__code__

    def built_in(self, function: BuiltinFunctionType) -> object:
        if not isinstance(function.__self__, ModuleType | type | None):
            raise UnsupportedGraphError
        return function

    def method(self, method: MethodType) -> None:
        self.queue.append((method.__func__, method.__self__))

    def partial(self, call: Any) -> None:
        self.queue.append((call.func, call.args, call.keywords, vars(call)))

    def number(self, number: np.generic | complex) -> object:
        return np.asarray(number).tobytes()

    def array(self, array: np.ndarray) -> object:
        if array.dtype.hasobject or not array.flags.c_contiguous:
            raise UnsupportedGraphError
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
            raise UnsupportedGraphError
        storage, size = tensor.untyped_storage(), tensor.nbytes
        if storage.nbytes() != size or storage._cdata in self.storages:
            raise UnsupportedGraphError
        self.storages.add(storage._cdata)
        if is_borrowed(storage):
            self.borrows = True
        if size:
            self.leaves.append(tensor)
        grad, attributes = tensor.grad, vars(tensor)
        if more := grad is not None or bool(attributes):
            self.queue.append((grad, attributes))
        # The strides of axes of length one are free, and can decide which kernel torch picks.
        layout = (tensor.shape, tensor.stride(), tensor.dtype, tensor.device)
        return layout, tensor.requires_grad, more

    def refuse(self, obj: object) -> NoReturn:
        raise UnsupportedGraphError


@functools.lru_cache(maxsize=512)
def kind_of(cls: Any) -> str:
    """How instances of `cls` are visited: by the scanner's method of this name, or natively."""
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
        return "number" if cls.__module__ == "numpy" else "refuse"
    return "instance" if _is_only_attributes(cls) else "refuse"


def _is_only_attributes(cls: Any) -> bool:
    """Whether an instance has room for nothing but its `__dict__`."""
    return (
        cls.__basicsize__ == _Plain.__basicsize__
        and cls.__dictoffset__ != 0
        and cls.__itemsize__ == 0
        and not any(vars(base).get("__slots__") for base in cls.__mro__)
    )


class _Plain:
    """Has the size of an instance with nothing but attributes."""


def _marshalled(scalars: list[Any], most_bytes: int = _MAX_FIXED_BYTES) -> bytes:
    packed = marshal.dumps(scalars, 2)  # Later versions also record which objects are shared.
    if len(packed) > most_bytes:
        raise UnsupportedGraphError
    return packed
