"""What can be told of a saved module's class without importing it.

A snapshot has the members of a class that is saved by value, and its header describes any other.
A header of format 1 does not, so this also looks at the class if the process has imported it
already, and knows some of torch's own.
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
from snapshot.stream_format.header import IN_PLACE, STATE_DICT_METHODS, module_entry, program_needs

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
    own_code += [
        f"has its own {name}()" for name in STATE_DICT_METHODS if member(module.state, name)
    ]
    for cls in _lineage(module.value):
        if isinstance(cls, Description):
            versions.append(plain_member(cls, "_version"))
            own_code += [f"defines {name}()" for name in STATE_DICT_METHODS if member(cls, name)]
            continue
        if cls.startswith(_WITH_OWN_STATE_DICTS) and not cls.startswith(_ORDINARY):
            own_code.append("is of a kind that builds its own state dict")
        if entry := _recorded(module.value, cls) or _imported(cls):
            versions.append(entry[0])
            own_code += [f"defines {name}()" for name in entry[1]]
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


def _recorded(value: Description, name: str) -> list[Any] | None:
    with value.part.explaining():
        recorded = program_needs(value.part.header).get("modules", {})
        entry = recorded.get(IN_PLACE if value.kind == "actor" else name)
        return entry and [int(entry[0]), list(map(str, entry[1]))]


def _imported(name: str) -> list[Any] | None:
    """Through `vars`: asking a module or a class for an attribute can import and run code."""
    module, _, qualname = name.partition(":")
    found: Any = sys.modules.get(module)
    for step in qualname.split("."):
        is_namespace = issubclass(type(found), type | type(sys))
        found = object.__getattribute__(found, "__dict__").get(step) if is_namespace else None
    return module_entry(found) if issubclass(type(found), type) else None
