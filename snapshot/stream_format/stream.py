"""The vocabulary of the pickle stream. All of it is format: see docs/stream-format.md."""

import sys
from types import ModuleType
from typing import Any, NoReturn, TypeAlias

MODULE = "_snapshot_stream"
"""The only module that a stream names. It has no file, so moving our code breaks no snapshot."""

Reduction: TypeAlias = Any
"""What `__reduce__` may return."""

PROTOCOL = 5
STREAM_BLOB = 0
TABLE_BLOB = 1

# The pickler checks that it can import what it names.
_module = sys.modules[MODULE] = ModuleType(MODULE, __doc__)


class Constructor:
    """A function that a stream calls. One of the codec's builders has a method of the same name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.__module__ = MODULE
        setattr(_module, name, self)

    def __call__(self, *args: Any) -> NoReturn:
        raise TypeError(f"{self.name} has a meaning only while a snapshot is decoded")


def is_constructor(name: str) -> bool:
    return isinstance(vars(_module).get(name), Constructor)


def filled(
    maker: Any, args: tuple[Any, ...], filler: Constructor, state: tuple[Any, ...]
) -> tuple[Any, ...]:
    """A reduction in two steps, so that `state` may lead back to the object."""
    return maker, args, state, None, None, filler


# Code
named = Constructor("named")
function = Constructor("function")
fill_function = Constructor("fill_function")
code = Constructor("code")
cell = Constructor("cell")
fill_cell = Constructor("fill_cell")
local_class = Constructor("local_class")
fill_class = Constructor("fill_class")
ray_subclass = Constructor("ray_subclass")
actor_method = Constructor("actor_method")

# Instances
into = Constructor("into")
fill_instance = Constructor("fill_instance")
fill_state = Constructor("fill_state")
keyed = Constructor("keyed")
container = Constructor("container")
fill_container = Constructor("fill_container")
sentinel = Constructor("sentinel")
exception = Constructor("exception")
fill_exception = Constructor("fill_exception")
fill_shared_dict = Constructor("fill_shared_dict")
fill_attributes = Constructor("fill_attributes")
external = Constructor("external")
same = Constructor("same")
refused = Constructor("refused")
frozen = Constructor("frozen")
program_name = Constructor("program_name")

# Recipes and adapters
registrar = Constructor("registrar")
rule = Constructor("rule")
factory = Constructor("factory")
product = Constructor("product")
rebuilt = Constructor("rebuilt")
allocated = Constructor("allocated")
fill_by_rule = Constructor("fill_by_rule")

# Memory
buffer = Constructor("buffer")
dtype = Constructor("dtype")
scalar = Constructor("scalar")
array = Constructor("array")
array_over = Constructor("array_over")
array_as = Constructor("array_as")
object_array = Constructor("object_array")
fill_object_array = Constructor("fill_object_array")

# Data frames
shown = Constructor("shown")
row = Constructor("row")
copy_on_write = Constructor("copy_on_write")

# torch
tensor = Constructor("tensor")
tensor_over = Constructor("tensor_over")
sparse_tensor = Constructor("sparse_tensor")
tensor_as = Constructor("tensor_as")
fill_tensor = Constructor("fill_tensor")
storage = Constructor("storage")
torch_generator = Constructor("torch_generator")
parametrized = Constructor("parametrized")

# JAX
jax_array = Constructor("jax_array")
jax_key = Constructor("jax_key")
jax_device = Constructor("jax_device")
jax_mesh = Constructor("jax_mesh")
