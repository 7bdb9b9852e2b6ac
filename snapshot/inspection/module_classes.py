"""What can be told of a saved module's class without importing it.

A snapshot has the members of a class that is saved by value, and only the name of any other. For a
name, this looks at the class if the process has imported it already, and knows some of torch's own.
"""

import sys
from dataclasses import dataclass
from typing import Any

from snapshot._native import Term
from snapshot.inspection.members import describe
from snapshot.inspection.model import Description
from snapshot.inspection.streams import Value, constructor_of, is_a
from snapshot.inspection.torch_modules import TorchModule, member, members, plain_member
from snapshot.inspection.type_names import saved_name

_METHODS = ("state_dict", "_save_to_state_dict", "get_extra_state")
_STOCK = ("torch.nn.modules.module", "torch.nn.modules.lazy")
"""A lazy module's own method matters only while its tensors have no elements."""
_WITH_OWN_STATE_DICTS = (
    "torch.ao.",
    "torch.jit.",
    "torch.distributed.fsdp.fully_sharded_data_parallel:",
    "tensordict.nn.params:",
    "torchrl.envs.",
)
_ORDINARY = ("torch.ao.quantization.stubs:", "torch.ao.nn.intrinsic.modules.fused:")
_CLASS_AT = {"parametrized": 0, "keyed": 0, "container": 0, "allocated": 1}
_BASES_AT = 5
"""Among the arguments of `local_class`."""
_NORM_VERSION = 2


@dataclass(frozen=True)
class ModuleClass:
    """How a module's class takes part in its state dict."""

    version: int
    """Its `_version`, which `load_state_dict` is told of."""
    own_code: str | None
    """In words, the code by which it changes the keys or the values, if it is known to have any."""


def class_of(module: TorchModule) -> ModuleClass:
    versions, own_code = [plain_member(module.state, "_version")], []
    own_code += [f"has its own {name}()" for name in _METHODS if member(module.state, name)]
    for cls in _lineage(module.value):
        if isinstance(cls, Description):
            versions.append(plain_member(cls, "_version"))
            own_code += [f"defines {name}()" for name in _METHODS if member(cls, name)]
            continue
        if cls.startswith(_WITH_OWN_STATE_DICTS) and not cls.startswith(_ORDINARY):
            own_code.append("is of a kind that builds its own state dict")
        for base in _imported_bases(cls):
            versions.append(vars(base).get("_version"))
            own_code += [f"defines {name}()" for name in _METHODS if name in vars(base)]
    # BatchNorm, InstanceNorm and any subclass of theirs.
    versions.append(_NORM_VERSION if module.has_own("_buffers", "num_batches_tracked") else 1)
    version = next(each for each in versions if type(each) is int)
    return ModuleClass(version, next(iter(own_code), None))


def _lineage(value: Description) -> list[Description | str]:
    """Its class and the bases that are saved with that, nearest first. A name ends a line."""
    if value.kind == "actor" and value.node is not None:
        return [value.part.parts.catalog.nodes[value.node].class_name]
    lineage: list[Description | str] = []
    with value.part.explaining():
        pending = [describe(Value(value.part, _class_term(value)))]
        for cls in pending:
            if constructor_of(cls.term) == "local_class":
                lineage.append(cls)
                bases = describe(Value(cls.part, cls.part.arguments(cls.term)[_BASES_AT]))
                pending += [base for base in members(bases) if base not in pending]
            elif name := saved_name(cls.part, cls.term):
                lineage.append(name)
    return lineage


def _class_term(value: Description) -> Any:
    part, term = value.part, value.term
    if type(term) is Term and term.constructor in _CLASS_AT:
        return part.arguments(term)[_CLASS_AT[term.constructor]]
    return part.operands(term)[0] if is_a(term, "call", "new") and not term.constructor else None


def _imported_bases(name: str) -> list[type]:
    """Through `vars`: asking a module or a class for an attribute can import and run code."""
    module, _, qualname = name.partition(":")
    found: Any = sys.modules.get(module)
    for step in qualname.split("."):
        is_namespace = issubclass(type(found), type | type(sys))
        found = object.__getattribute__(found, "__dict__").get(step) if is_namespace else None
    if not issubclass(type(found), type):
        return []
    return [base for base in found.__mro__ if vars(base).get("__module__") not in _STOCK]
