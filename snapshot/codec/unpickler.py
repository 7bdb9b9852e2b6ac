"""What each constructor of the stream does in a load."""

import marshal
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from types import CellType, FunctionType
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from registry import products
from registry.arguments import rewound
from registry.declarations import is_declared
from registry.registrar import find_registrar
from registry.rules import Recipe, Rule
from snapshot.codec.after_restore import Hooks
from snapshot.codec.code import by_value, sentinels
from snapshot.codec.code.resolve import Bindings, foreign_bytecode
from snapshot.codec.readers import Blobs
from snapshot.codec.types import arrays, dtypes, instance_state, instances
from snapshot.codec.types.frozen import Frozen, Reuse
from snapshot.errors import CorruptError, RestoreError, SnapshotError
from snapshot.ray_compat import actor_classes
from snapshot.stream_format import stream
from snapshot.stream_format.header import PYTHON, Header

if TYPE_CHECKING:
    from snapshot.codec.types.tensors import TensorBuilder


class Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], builder: "Builder") -> None:
        super().__init__(file)
        self._builder = builder

    def find_class(self, module: str, name: str) -> Any:
        if module != stream.MODULE or not stream.is_constructor(name):
            raise CorruptError(f"a stream calls {module}.{name}, which this version does not know")
        return getattr(self._builder, name)

    def persistent_load(self, pid: Any) -> Any:
        return self._builder.large_value(*pid)


class Builder:
    """Has one method for each constructor, under its name."""

    def __init__(
        self,
        blobs: Blobs,
        header: Header,
        bindings: Bindings,
        externals: Sequence[object],
        into: object,
        map_location: Any,
        reuse: Reuse | None = None,
    ) -> None:
        self.hooks = Hooks()
        self._blobs = blobs
        self._header = header
        self._bindings = bindings
        self._externals = externals
        self._into = into
        self._map_location = map_location
        self._reuse = reuse
        self._modules = {key: module for key, _, module in header.rules}
        self._fillers: dict[type, Callable[[Any, int, Any], None]] = {}
        self._pools = frozenset(blobs.table.pools)
        self._filled: dict[int, object] = {}
        self._keyed: set[int] = set()
        self._products: dict[int, Any] = {}
        self._finished: dict[int, Any] = {}
        """Code that was not made here, and so must not be filled."""

    def large_value(self, kind: str, blob: int) -> Any:
        if kind == "bytearray":
            data = bytearray(self._blobs.size(blob))
            self._blobs.read_into(blob, data)
            return data
        raw = self._blobs.read_bytes(blob)
        return raw.decode("utf-8", "surrogatepass") if kind == "str" else raw

    # Code

    def named(self, name: str) -> Any:
        return self._bindings.lookup(name)

    def function(self, key: str, code: bytes, namespace: Any, closure: Any) -> Any:
        if key in self._bindings.objects:
            return self._finish(self._bindings.objects[key])
        return by_value.make_function(self.code(key, code), namespace, closure)

    def fill_function(self, function: Any, saved: tuple[Any, ...]) -> None:
        if id(function) not in self._finished:
            by_value.fill_function(function, saved)

    def code(self, key: str, code: bytes) -> Any:
        if key in self._bindings.objects:
            return self._bindings.objects[key]
        if self._header.python != PYTHON:
            raise RestoreError(f"{key} was {foreign_bytecode(self._header.python)}")
        return marshal.loads(code)

    def cell(self) -> CellType:
        return CellType()

    def fill_cell(self, cell: CellType, saved: tuple[Any]) -> None:
        (cell.cell_contents,) = saved

    def local_class(self, key: str, kind: str, token: str, *args: Any) -> type:
        known = self._bindings.objects.get(key) or by_value.known_class(token)
        return (
            by_value.empty_class(key, kind, token, args) if known is None else self._finish(known)
        )

    def fill_class(self, cls: type, saved: tuple[Any, ...]) -> None:
        if id(cls) not in self._finished:
            by_value.fill_class(cls, saved)

    def ray_subclass(self, cls: type) -> type:
        return actor_classes.subclass_of(cls, preferred=type(self._into))

    actor_method = staticmethod(actor_classes.bound_as_ray_does)

    def _finish(self, code: Any) -> Any:
        self._finished[id(code)] = code
        return code

    # Instances

    def into(self) -> object:
        if self._into is None:
            raise RestoreError("this state was saved without its class, and needs an instance")
        if isinstance(self._into, list | dict):
            # A subclass's own `clear` may need attributes, which only a rule's object still has.
            by_rule = self._header.in_place is None
            cls: Any = type(self._into) if by_rule else instances.container_base(self._into)
            cls.clear(self._into)
        return self._into

    def fill_instance(self, obj: object, saved: tuple[Any, ...]) -> None:
        is_its_own_dict = len(saved) > 2 and saved[2] is None
        if is_its_own_dict:
            object.__setattr__(obj, "__dict__", {})
        elif len(saved) > 2:
            instances.fill_container(obj, saved[2], {}, saved[3])
        self._forget_key(obj)
        cls = type(obj)
        if cls not in self._fillers:
            self._fillers[cls] = instances.filler_for(cls)
        self._fillers[cls](obj, saved[0], saved[1])
        if is_its_own_dict:
            instances.fill_container(obj, vars(obj), None, saved[3])
        self.hooks.add(obj)

    def keyed(self, cls: Any, key: dict[str, Any]) -> object:
        obj = cls.__new__(cls)
        # It may not have today's form, and it is only for the hash until the state arrives.
        with suppress(RestoreError):
            instance_state.set_attributes(obj, key)
        self._keyed.add(id(obj))
        return obj

    def _forget_key(self, obj: object) -> None:
        """So that the attributes have their old order, and a migration leaves none behind."""
        if id(obj) in self._keyed:
            self._keyed.remove(id(obj))
            getattr(obj, "__dict__", {}).clear()

    def container(self, cls: Any) -> object:
        return next(b for b in cls.__mro__ if not isinstance(b.__new__, FunctionType)).__new__(cls)

    def fill_container(self, obj: object, saved: tuple[Any, ...]) -> None:
        instances.fill_container(obj, *saved)

    def fill_state(self, obj: Any, saved: Any) -> None:
        self._forget_key(obj)
        setstate = getattr(type(obj), "__setstate__", None)
        if setstate is None or instance_state.is_dataclass_default(setstate):
            instance_state.apply_default(obj, saved)
        else:
            obj.__setstate__(saved)

    def sentinel(self, name: str | None) -> object:
        return sentinels.find(name, self._bindings)

    def exception(self, cls: Any, args: tuple[Any, ...]) -> BaseException:
        error = cls.__new__(cls)
        next(base for base in cls.__mro__ if base.__module__ == "builtins").__init__(error, *args)
        return error

    def fill_attributes(self, obj: object, saved: tuple[dict[str, Any]]) -> None:
        instance_state.set_attributes(obj, *saved)

    def external(self, number: int) -> object:
        return self._externals[number]

    def same(self, value: object) -> object:
        return value

    def refused(self) -> None:
        raise RestoreError("this state holds a value that could not be saved")

    def frozen(self, *args: Any) -> Frozen:
        return Frozen.rebuild(self._blobs, self._bindings, self._map_location, *args)

    # Recipes and adapters

    registrar = staticmethod(find_registrar)

    def rule(self, key: str) -> Any:
        return self._bindings.rule(key, self._modules.get(key, ""))

    def factory(self, key: str) -> Any:
        return products.factory_of(self._recipe(key))

    def product(self, key: str, serial: int, args: Any, kwargs: Any, rewinds: Any) -> Any:
        if serial not in self._products:
            recipe = self._recipe(key)
            self.hooks.run_within([args, kwargs, rewinds])
            with _blaming(f"recipe {key}"), rewound(rewinds, (args, kwargs)):
                spare = self._spare(recipe, args, kwargs)
                self._products[serial] = (
                    products.build(recipe, args, kwargs) if spare is None else spare
                )
        return self._products[serial]

    def rebuilt(self, key: str, version: int, saved: Any) -> Any:
        adapter = self.rule(key)
        with _blaming(f"adapter {key}"):
            saved = adapter.upgraded(saved, version)
            obj = self._spare(adapter, (), {})
            if obj is None and adapter.rebuild is not None:
                return self._whole(adapter.rebuild(saved))
            if obj is None:
                obj = adapter.allocate(adapter.cls)
            adapter.set_state(obj, saved)
            return self._whole(obj)

    def allocated(self, key: str, cls: type) -> Any:
        adapter = self.rule(key)
        if getattr(adapter, "allocate", None) is None:
            raise RestoreError(f"adapter {key} had allocate= at the save, and needs it to load")
        with _blaming(f"adapter {key}"):
            spare = self._spare(adapter, (), {})
            return spare if type(spare) is cls else adapter.allocate(cls)

    def _spare(self, rule: Rule, args: Any, kwargs: Any) -> Any:
        return None if self._reuse is None else self._reuse(rule, args, kwargs)

    def fill_by_rule(self, obj: object, saved: tuple[str, int, Any]) -> None:
        # Some versions of pickle give a product that is on a cycle its state twice.
        if id(obj) in self._filled:
            return
        self._filled[id(obj)] = obj
        key, version, contents = saved
        rule = self.rule(key)
        if rule.set_state is None:
            raise RestoreError(f"{key} saved a state, and now has no set_state to take it")
        with _blaming(f"set_state of {key}"):
            rule.set_state(obj, rule.upgraded(contents, version))
        self._whole(obj)

    def _recipe(self, key: str) -> Recipe:
        recipe = self.rule(key)
        if not isinstance(recipe, Recipe):
            raise RestoreError(f"{key} was a recipe at the save, and is now an adapter")
        return recipe

    def _whole(self, obj: Any) -> Any:
        if is_declared(type(obj)):
            self.hooks.add(obj)
        return obj

    # Memory

    dtype = staticmethod(dtypes.make_dtype)
    scalar = staticmethod(dtypes.make_scalar)
    array_over = staticmethod(arrays.make_array_over)

    def buffer(self, blob: int) -> Any:
        return self._blobs.buffer(blob)

    def array(self, view: int | None, dtype: Any, shape: Any, writable: bool) -> np.ndarray:
        array: np.ndarray
        if view is None:
            array = np.ndarray(shape, dtype)
        else:
            blob, offset, strides = self._blobs.table.places[view]
            if blob in self._pools:
                array = np.ndarray(shape, dtype, self._blobs.buffer(blob), offset).copy()
            else:
                array = np.ndarray(shape, dtype, self._blobs.array(blob), offset, strides)
        if not writable:
            array.flags.writeable = False
        return array

    def array_as(self, cls: type, array: np.ndarray) -> Any:
        return array.view(cls)

    def object_array(self, dtype: Any, shape: Any, order: Any) -> np.ndarray:
        return np.empty(shape, dtype, order)

    def fill_object_array(self, array: np.ndarray, saved: tuple[Any, bool]) -> None:
        arrays.fill_object_array(array, *saved)

    @cached_property
    def _torch(self) -> "TensorBuilder":
        from snapshot.codec.types.tensors import TensorBuilder

        return TensorBuilder(self._blobs, self._map_location)

    def __getattr__(self, name: str) -> Any:
        """The constructors that need torch, which is imported only if a stream uses one."""
        if name not in stream.TORCH_CONSTRUCTORS:
            raise AttributeError(name)
        return getattr(self._torch, name)


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except (SnapshotError, MemoryError):
        raise
    except Exception as error:
        raise RestoreError(f"{culprit} raised {type(error).__name__}: {error}") from error
