"""Makes a live object equal to one that a decode has just made, so that it can take its place.

The new one is usually still empty: the rest of the stream then fills the live one.
"""

import array
import io
import itertools
import mmap
import operator
import os
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from registry import rng
from registry.attributes import every_attribute
from registry.type_names import module_of
from snapshot.codec.memory.views import address_of
from snapshot.codec.types import instances, modules
from snapshot.codec.types.instance_state import replace_attributes
from snapshot.core.holdings import FILES

_IMMUTABLE_TYPE = 1 << 8
"""The flag that classes written in C have, and those written in Python cannot."""
_MOST_COUNTED = 10**8
_OPEN_BASES = (object, SimpleNamespace, Counter, OrderedDict, defaultdict, dict, list, deque, set)


def is_only_attributes(cls: type, bases: tuple[type, ...] = (object,)) -> bool:
    """Whether no base written in C, other than these, can keep state out of Python's sight."""
    return not any(base.__flags__ & _IMMUTABLE_TYPE for base in cls.__mro__ if base not in bases)


def is_same_class(one: type, other: type) -> bool:
    """Each parametrized torch module has a class of its own."""
    return one is other or (
        all(map(modules.is_parametrized, (one, other)))
        and modules.parametrization_of(one) == modules.parametrization_of(other)
    )


def is_tensor(obj: object) -> bool:
    return issubclass(type(obj), getattr(sys.modules.get("torch"), "Tensor", ()))


def keep_object(live: Any, new: Any, *, constructed: bool) -> bool:
    """Says whether it could. A `constructed` object came from a call of its class."""
    cls = type(live)
    if cls is CellType:
        del live.cell_contents
    elif cls in (bytearray, array.array):
        if len(live) != len(new) or getattr(live, "typecode", 0) != getattr(new, "typecode", 0):
            return False
        memoryview(live)[:] = memoryview(new)
    elif cls is io.StringIO:  # `sys.stdout` or a handler may be writing to it.
        return not live.closed
    elif cls is FunctionType:
        return _keep_function(live, new)
    elif cls in FILES:
        return _keep_file(live, new)
    elif cls is itertools.count:
        return _keep_count(live, new)
    elif rng.is_rng(live) or isinstance(live, random.Random):
        return _keep_rng(live, new)
    elif not is_only_attributes(cls, _OPEN_BASES) or is_a_value(cls, constructed):
        return False
    elif (base := instances.container_base(live)) is not None:
        return _keep_container(base, live, new)
    elif constructed and every_attribute(new):
        if hasattr(cls, "__del__") or hasattr(cls, "__slots__"):
            return False
        # What its constructor made may refer to `new`, so the two share their attributes.
        object.__setattr__(live, "__dict__", vars(new))
    else:
        replace_attributes(live, every_attribute(new))
    return True


def is_a_value(cls: Any, constructed: bool = False) -> bool:
    """Those who hold such an object count on its never changing."""
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    hashes_by_value = cls.__hash__ not in (None, object.__hash__)
    is_standard = module_of(cls).partition(".")[0] in sys.stdlib_module_names
    if module_of(cls).partition(".")[0] == "jax":  # It interns its specs and meshes.
        return True
    return is_frozen or (hashes_by_value and (constructed or is_standard))


def _keep_container(base: Any, live: Any, new: Any) -> bool:
    if base is deque and live.maxlen != new.maxlen and type(live) is deque:
        return False
    if getattr(live, "__dict__", None) is live:
        object.__setattr__(live, "__dict__", {})
    base.clear(live)
    if type(live) in (list, dict, set):
        return True
    replace_attributes(live, {})
    contents, setting = instances.contents_and_setting(new)
    instances.fill_container(live, contents, every_attribute(new), setting)
    return True


def _keep_function(live: FunctionType, new: FunctionType) -> bool:
    """Its cells have been kept or replaced by now."""
    same_cells = all(map(operator.is_, live.__closure__ or (), new.__closure__ or ()))
    if not (same_cells and live.__code__ == new.__code__ and live.__globals__ is new.__globals__):
        return False
    vars(live).clear()
    return True


def _keep_file(live: Any, new: Any) -> bool:
    """A `with` block closes the file object that it opened, and no other."""
    if live.closed or new.closed or not (live.seekable() and new.seekable()):
        return False
    ways = {(each.mode, getattr(each, "encoding", None)) for each in (live, new)}
    if len(ways) > 1 or not os.path.sameopenfile(live.fileno(), new.fileno()):
        return False
    live.seek(new.tell())
    new.close()
    return True


def _keep_count(live: Any, new: Any) -> bool:
    """A count cannot be set, but one that goes up by one can be run forward."""
    now, wanted = (repr(each)[len("count(") : -1] for each in (live, new))
    if not (
        now.isdecimal() and wanted.isdecimal() and 0 <= int(wanted) - int(now) <= _MOST_COUNTED
    ):
        return False
    deque(itertools.islice(live, int(wanted) - int(now)), maxlen=0)
    return True


def _keep_rng(live: Any, new: Any) -> bool:
    if isinstance(live, random.Random):
        replace_attributes(live, every_attribute(new))
    elif hasattr(live, "bit_generator"):
        return live.bit_generator is new.bit_generator
    elif hasattr(live, "_bit_generator"):
        return live._bit_generator is new._bit_generator
    elif hasattr(live, "seed_seq"):
        live.__init__(new.seed_seq)
    elif hasattr(live, "spawn_key"):
        live.__init__(**new.state)
    elif not rng.is_rng(new):
        return False
    else:
        rng.move_to(live, rng.position_of(new))
    return True


def keep_array(live: Any, new: Any, *, alone: bool) -> bool:
    """An array that is `alone` shared memory with no other, so it may be copied anywhere."""
    if (live.shape, live.dtype) != (new.shape, new.dtype):
        return False
    same_memory = (address_of(live), live.strides) == (address_of(new), new.strides)
    if not same_memory:
        if not (
            alone and is_writable(live) and _order(live.strides, live) == _order(new.strides, new)
        ):
            return False
        np.ndarray.view(live, np.ndarray)[...] = np.ndarray.view(new, np.ndarray)
    if type(live) is not np.ndarray:
        replace_attributes(live, every_attribute(new))
    if not new.flags.writeable:
        live.flags.writeable = False
    return live.flags.writeable == new.flags.writeable


def keep_tensor(live: Any, new: Any, *, alone: bool) -> bool:
    """Where its own memory will not do, a tensor can take over that of the new one."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunctionSubclass(), torch.no_grad():
        plain = live.is_leaf and not live.is_inference() and live.layout is torch.strided
        if not plain or (live.shape, live.dtype, live.device) != (new.shape, new.dtype, new.device):
            return False
        live.grad = None
        live.requires_grad = False
        if getattr(live, "grad_dtype", live.dtype) != live.dtype:
            live.grad_dtype = live.dtype
        lazy = any(each.is_conj() or each.is_neg() for each in (live, new))
        same_order = not lazy and _order(live.stride(), live) == _order(new.stride(), new)
        if same_order and alone and is_writable(live):
            live.detach().copy_(new)
        elif lazy or (live.data_ptr(), live.stride()) != (new.data_ptr(), new.stride()):
            live.data = new
    replace_attributes(live, {})
    return True


def keep_gradient_path(live: Any, new: Any) -> bool:
    """For a view of a parameter, such as `weight.t()`. A new tensor would be a leaf."""
    with sys.modules["torch"]._C.DisableTorchFunctionSubclass():
        if live._base is None or live.is_leaf or not live._base.is_leaf:
            return False
        forms = {(each.shape, each.stride(), each.dtype, each.device) for each in (live, new)}
        if len(forms) > 1:
            return False
        live.data = new
    replace_attributes(live, {})
    return True


def is_writable(live: Any) -> bool:
    """A load never writes to a mapped file, or to memory that a tensor has only borrowed."""
    if is_tensor(live):
        return live.untyped_storage().resizable() and not live.is_meta
    base = live
    while isinstance(base, np.ndarray | memoryview):
        base = base.obj if isinstance(base, memoryview) else base.base
    return live.flags.writeable and not isinstance(base, mmap.mmap)


def _order(strides: Any, of: Any) -> list[tuple[bool, int]]:
    """The order of the axes in memory decides the order of a sum, and so its bits."""
    axes = [axis for axis, length in enumerate(of.shape) if length > 1]
    return [(strides[axis] == 0, axis) for axis in sorted(axes, key=lambda a: abs(strides[a]))]
