"""The name of the type that a term would have."""

from typing import Any

from snapshot._native import Term
from snapshot.inspection.streams import ParsedStream, constructor_of

_NAME_LENGTH = 200
_TYPES = {
    "array": "numpy.ndarray",
    "array_over": "numpy.ndarray",
    "object_array": "numpy.ndarray",
    "row": "numpy.ndarray",
    "dtype": "numpy.dtype",
    "tensor": "torch.Tensor",
    "tensor_over": "torch.Tensor",
    "sparse_tensor": "torch.Tensor",
    "storage": "torch.Storage",
    "torch_generator": "torch.Generator",
    "jax_array": "jax.Array",
    "jax_key": "jax.PRNGKeyArray",
    "jax_device": "jax.Device",
    "jax_mesh": "jax.sharding.Mesh",
    "local_class": "class",
    "ray_subclass": "class",
    "actor_method": "types.MethodType",
    "sentinel": "object",
}
_CLASS_AT = dict.fromkeys(("array_as", "tensor_as", "exception", "keyed", "container"), 0)
_CLASS_AT |= {"registrar": 0, "allocated": 1}
_CLASS_AT |= {"copy_on_write": 0}
_BY_RULE = ("product", "rebuilt")
PICKLED_JAX_ARRAY = "jax._src.array:_reconstruct_array"
"""What a stream of format 1 calls to make a JAX array."""


def type_name_of(part: ParsedStream, term: Any) -> str:
    """With its module, unless that is `builtins` or the main script. A rule's key stands in."""
    if type(term) is not Term:
        return type(term).__name__
    if term.constructor is None and term.kind in ("call", "new"):
        return _class_name(part, part.operands(term)[0])
    if term.kind == "persistent":
        return text_of(part.operands(part.operands(term)[0])[0])
    if term.constructor in _CLASS_AT:
        return _class_name(part, part.arguments(term)[_CLASS_AT[term.constructor]])
    if term.constructor == "shown":
        inner = part.arguments(term)[0]
        return "object" if constructor_of(inner) == "shown" else type_name_of(part, inner)
    if term.constructor in _BY_RULE:
        return text_of(part.arguments(term)[0])
    if term.constructor == "parametrized":
        return "Parametrized" + _class_name(part, part.arguments(term)[0]).rpartition(".")[2]
    if term.constructor is not None:
        return _TYPES.get(term.constructor, term.constructor)
    return term.kind


def saved_name(part: ParsedStream, cls: Any) -> str | None:
    """`module:Qualified.name`, or the key of the recipe that made the class."""
    if type(cls) is not Term:
        return None
    if cls.id not in part.class_names:
        part.class_names[cls.id] = _saved_name(part, cls)
    return part.class_names[cls.id]


def _saved_name(part: ParsedStream, cls: Any) -> str | None:
    if constructor_of(cls) == "ray_subclass":
        cls = part.arguments(cls)[0]
    if constructor_of(cls) in ("named", "local_class", "product", "function"):
        return text_of(part.arguments(cls)[0])
    return None


def dotted(name: str) -> str:
    module, _, qualname = text_of(name).partition(":")
    if module in ("builtins", "__main__") and qualname:
        return qualname
    return f"{module}.{qualname}".removesuffix(".")


def _class_name(part: ParsedStream, cls: Any) -> str:
    if constructor_of(cls) == "external" and part.holder is not None:
        outer = part.external(cls)
        assert not isinstance(outer, int)
        part, cls = outer
    name = saved_name(part, cls)
    if name == PICKLED_JAX_ARRAY:
        return _TYPES["jax_array"]
    return "object" if name is None else name if cls.constructor == "product" else dotted(name)


def text_of(name: Any) -> str:
    if type(name) is not str:
        raise ValueError("a name is not text")
    return name[:_NAME_LENGTH]
