"""Tells whether a value has changed, without keeping a copy of it."""

import _thread
import copyreg
import csv
import functools
import io
import os
import pickle
import sys
from contextlib import suppress
from types import BuiltinFunctionType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from registry import Registrar, index, losses, products
from registry.module_dicts import is_module_dict
from registry.type_names import module_of
from snapshot._native import checksum, memory_at
from snapshot.codec import remedies
from snapshot.codec.code.by_value import reduce_partial
from snapshot.codec.counters import counters_held
from snapshot.codec.interpreter import set_while
from snapshot.codec.memory.views import slices
from snapshot.core.holdings import CACHED_FUNCTION, FILES, SCALARS
from snapshot.core.notices import PACKAGE_FOLDER
from snapshot.program.users_code import is_users_file
from snapshot.ray_compat import actor_classes, if_imported

_DESCRIPTORS = (staticmethod, classmethod, property, functools.cached_property)
_CODE = (
    type,
    FunctionType,
    ModuleType,
    Registrar,
    CACHED_FUNCTION,
    np.ufunc,
    *_DESCRIPTORS,
)
_CODE_MODULES = ("__future__", "typing", "ray.remote_function", "snapshot.store")
_CODE_NAMES = (
    "getset_descriptor",
    "member_descriptor",
    "GenericAlias",
    "UnionType",
    "_tuplegetter",
    "_CallableGenericAlias",
    "_ArrayFunctionDispatcher",
    "PjitFunction",
    "JitWrapped",
    "custom_jvp",
    "custom_vjp",
)

_RESOURCES = (
    io.IOBase,
    _thread.LockType,
    _thread.RLock,
    GeneratorType,
    np.memmap,
    type(os.environ),
)
_CSV_READER = type(csv.reader(()))
_TOOLS = (
    "logging",
    "loguru",
    "matplotlib",
    "mlflow",
    "rich",
    "tqdm",
    "wandb",
    "IPython",
    "click",
    "typer",
)
"""Packages whose objects report on a run, and have no effect on it."""


class Fingerprint(NamedTuple):
    """Equal only while a value stays as it is."""

    digest: bytes
    """Equal in another process too, for an equal value."""
    links: tuple[object, ...] = ()
    """Which actors and refs it holds."""


def is_code(value: object) -> bool:
    if type(value) is dict:
        return is_module_dict(value)
    if type(value) is BuiltinFunctionType:
        return isinstance(value.__self__, ModuleType | type | None)
    return _is_code_type(type(value)) or actor_classes.is_actor_class(value)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def _is_code_type(cls: type) -> bool:
    return issubclass(cls, _CODE) or module_of(cls) in _CODE_MODULES or cls.__name__ in _CODE_NAMES


def is_tool(value: Any) -> bool:
    """A progress bar, a logger, a parser of arguments or the like."""
    cls: Any = type(value)
    return _is_tool_type(cls)


@functools.lru_cache(maxsize=1024)
def _is_tool_type(cls: type) -> bool:
    modules = {module_of(base) for base in cls.__mro__}
    if "argparse" in modules:
        return (
            hasattr(cls, "parse_args")
            or hasattr(cls, "add_argument")
            or hasattr(cls, "format_usage")
        )
    return cls.__name__ == "RayContext" or any(each.partition(".")[0] in _TOOLS for each in modules)


@functools.lru_cache(maxsize=1024)
def _is_resource(cls: type) -> bool:
    """Whether it belongs to the process, so that only its replacement is a change."""
    in_memory = cls in (io.BytesIO, io.StringIO)
    refused = remedies.remedy_for_type(cls) is not None or cls.__name__ == "Condition"
    return (issubclass(cls, _RESOURCES) and not in_memory) or refused or _is_tool_type(cls)


def fingerprint(value: object, reached: dict[int, object] | None = None) -> Fingerprint:
    """`reached` gains every object in `value` by its id, and the temporaries of their pickling."""
    hasher = _Hasher(value)
    try:
        hasher.dump(sorted(value, key=repr) if _is_set_of_scalars(value) else value)  # type: ignore[call-overload]
    except Exception:  # It is too deep, or another thread changes it.
        return Fingerprint(os.urandom(16))
    if reached is not None:
        reached.update({key: obj for key, (_, obj) in hasher.memo.copy().items()})
        reached[id(value)] = value
    return Fingerprint(checksum(b"".join(hasher.file.digests)), tuple(hasher.links))


def _is_set_of_scalars(value: Any) -> bool:
    """The order of a set of strings differs from process to process."""
    return type(value) in (set, frozenset) and SCALARS.issuperset(map(type, value))


class _DigestFile:
    """Keeps a checksum of each write."""

    def __init__(self) -> None:
        self.digests: list[bytes] = []

    def write(self, data: Any) -> None:
        self.digests.append(checksum(data.raw() if type(data) is pickle.PickleBuffer else data))


class _Hasher(pickle.Pickler):
    """Goes where the codec would, but takes code by its name and arrays by their checksums."""

    def __init__(self, root: object) -> None:
        self._root, self.file = root, _DigestFile()
        self.links: list[object] = []
        super().__init__(self.file, protocol=5)

    def reducer_override(self, obj: Any) -> Any:
        cls = type(obj)
        if obj is slice or cls in copyreg.dispatch_table:
            return NotImplemented
        try:
            reduction = self._reduce(obj, cls)
        except (RecursionError, MemoryError):
            raise
        except Exception:  # What cannot be looked into cannot be saved either.
            reduction = None
        if not isinstance(reduction, tuple):
            return slice, (cls.__name__, reduction)
        # Nothing loads this, so any callable will do. The state comes last, to allow for cycles.
        maker, args, state, items, entries = (*reduction, None, None, None)[:5]
        return slice, (cls.__name__,), (maker, args, state, [*(items or ())], [*(entries or ())])

    def _reduce(self, obj: Any, cls: type) -> Any:
        if cls in (staticmethod, classmethod):
            return None, (obj.__func__,)
        if cls is functools.partial:
            return reduce_partial(obj)
        if cls is property:
            return None, (obj.fget, obj.fset, obj.fdel)
        if cls is FunctionType and _is_users(obj.__code__):
            return None, (obj.__name__,), _what_tells_apart(obj)
        if cls is GeneratorType and _is_users(obj.gi_code) and (frame := obj.gi_frame):
            scalars = [each for each in frame.f_locals.values() if type(each) in SCALARS]
            return [frame.f_lasti, *scalars]
        if is_code(obj):
            return (
                getattr(obj, "__name__", None)
                if isinstance(obj, type | FunctionType | ModuleType | BuiltinFunctionType)
                else None
            )
        if cls in FILES:
            # A binary file inside an object, as in a zip archive, is read at any position.
            return _progress(obj, is_read_in_order=obj is self._root or cls is io.TextIOWrapper)
        if cls is _CSV_READER:
            return obj.line_num
        if _is_resource(cls):
            return None
        if cls is np.ndarray and not obj.dtype.hasobject:
            return [obj.shape, obj.dtype.str, _checksums(obj) if obj.flags.writeable else None]
        if issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ())):
            data = obj.detach().cpu().to_dense().resolve_conj().contiguous()
            return [
                str(obj.dtype),
                *obj.shape,
                data.nbytes and checksum(memory_at(data.data_ptr(), data.nbytes)),
            ]
        if cls.__name__ == "ArrayImpl" and cls.__module__.startswith("jax"):
            from snapshot.codec.types.jax_arrays import host_shards

            return [str(obj.dtype), obj.shape, *map(_checksums, host_shards(obj).values())]
        if issubclass(cls, if_imported.handle_types()):
            self.links.append(hash(obj))
            return None
        rule = products.state_rule(obj) or index.adapter_for(cls)
        if rule and rule.get_state:
            with set_while(losses.listener, lambda reason: None):
                if (state := rule.get_state(obj)) is not NotImplemented:
                    return None, (), state
        with counters_held(obj):
            return obj.__reduce_ex__(5)


def _progress(file: Any, is_read_in_order: bool) -> int | None:
    """Reading a file changes it. A log is not state, and is only flushed, as at any save."""
    if file.closed or not file.seekable():
        return None
    if file.writable():
        file.flush()
    elif is_read_in_order:
        try:
            return file.tell() or None
        except OSError:  # A loop over it hides its position.
            return -file.buffer.tell()
    return None


def _is_users(code: CodeType) -> bool:
    return is_users_file(code.co_filename) and not code.co_filename.startswith(PACKAGE_FOLDER)


def _what_tells_apart(function: FunctionType) -> list[object]:
    """Two functions of one name: their closures, and for lambdas their code."""
    code, found = function.__code__, list[object]()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has not been assigned yet.
            found.append(cell.cell_contents)
    if code.co_name == "<lambda>":
        found += [code.co_code, *(each for each in code.co_consts if type(each) in SCALARS)]
    return found


def _checksums(array: np.ndarray) -> list[bytes]:
    if array.flags.forc or not array.size:
        return [checksum(array.ravel("K").view(np.uint8))]
    return [checksum(np.ascontiguousarray(part).view(np.uint8)) for part in slices(array)]
