"""The keys of a saved module's state dict, worked out as `Module.state_dict` does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from snapshot.errors import RestoreError
from snapshot.inspection import shards, torch_modules
from snapshot.inspection.model import Constant, Description
from snapshot.inspection.module_classes import ModuleClass, class_of
from snapshot.inspection.tensors import Tensor, UnreadableTensor, tensor_of
from snapshot.inspection.torch_modules import TorchModule, member, members, plain_member

_DEPTH = 200
_MODULES = 200_000
"""A shared submodule counts under each of its names, and so a small snapshot can have very many."""
_COMPILED = "_orig_mod"
_CHECKPOINTED = "_checkpoint_wrapped_module"
_CHECKPOINT_HOOK = (
    "torch.distributed.algorithms._checkpoint.checkpoint_wrapper."
    "ActivationWrapper._post_state_dict_hook"
)
_SPECTRAL_NORM_HOOK = "torch.nn.utils.spectral_norm.SpectralNormStateDictHook"
_FSDP_HOOK = ".FSDPParamGroup._register_state_dict_hooks.<locals>.to_sharded_hook"
_GATHERED = ("_unsharded_param", "_sharded_post_forward_param")


@dataclass
class StateDict:
    """A module's state dict, before any element is read. Tied keys have the very same tensor."""

    path: str
    tensors: dict[str, Tensor] = field(default_factory=dict)
    metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What torch keeps in the attribute `_metadata`."""
    doubts: list[str] = field(default_factory=list)
    """Each reason for which the module's own `state_dict()` may have given something else."""
    skipped: list[str] = field(default_factory=list)
    """The keys whose tensors cannot be read."""


class Keys:
    """The saved value under each key of one module."""

    def __init__(self, top: Description, unwrap: bool) -> None:
        self.values: dict[str, Description] = {}
        self.metadata: dict[str, dict[str, Any]] = {}
        self.doubts: list[str] = []
        self._unwrap, self._count = unwrap, 0
        self._modules: dict[Description, tuple[TorchModule, ModuleClass]] = {}
        self._sharded: dict[Description, Description] = {}
        with top.part.explaining():
            self._add(top, "", "", _DEPTH)
        self.values = {key: self._sharded.get(each, each) for key, each in self.values.items()}

    def _add(self, value: Description, prefix: str, name: str, depth: int) -> None:
        """`name` is the module's in the metadata. It differs from `prefix` where a hook renames."""
        self._count += 1
        if depth == 0 or self._count > _MODULES:
            raise RestoreError("the module contains itself, or has too many submodules to list")
        subject = f"{name[:-1] or 'the module itself'} ({value.type_name})"
        if value not in self._modules:
            if (found := TorchModule.of(value)) is None:
                self._add_other(value, prefix, subject)
                return
            self._modules[value] = found, class_of(found)
        module, cls = self._modules[value]
        self.metadata[name[:-1]] = metadata = {"version": cls.version}
        if cls.own_code:
            self.doubts.append(f"{subject} {cls.own_code}")
        is_checkpointed = self._follow_hooks(module, metadata, subject)
        self.values |= {prefix + key: each for key, each in module.tensors.items()}
        for key, child in module.children.items():
            is_renamed = is_checkpointed and key == _CHECKPOINTED
            is_dropped = self._unwrap and (is_renamed or child is module.wrapped)
            inner = prefix if is_dropped or is_renamed else f"{prefix}{key}."
            self._add(child, inner, name if is_dropped else f"{name}{key}.", depth - 1)

    def _add_other(self, value: Description, prefix: str, subject: str) -> None:
        if not torch_modules.is_state_dict(value):
            self.doubts.append(f"{subject} is saved by code of its own, and not as a module")
            return
        if prefix:
            self.doubts.append(f"{subject} is saved as a state dict that may be of another module")
        values = torch_modules.text_keyed(value)
        unwrap = self._unwrap and len(set(map(_unwrapped, values))) == len(values)
        if self._unwrap and not unwrap:
            self.doubts.append(f"{subject} has keys that differ only in {_COMPILED}")
        renamed = _unwrapped if unwrap else str
        self.values |= {prefix + renamed(key): each for key, each in values.items()}
        saved = member(value, "_metadata")
        assert saved is not None
        for name, each in torch_modules.text_keyed(saved).items():
            plain = each.part.plain(each.term)
            if type(plain) is dict and _is_plain(plain):
                # A wrapper comes before the module inside, which thus replaces it.
                self.metadata[(prefix + renamed(name)).removesuffix(".")] = plain
            else:
                self.doubts.append(f"{subject} has metadata that is not plain data")

    def _follow_hooks(self, module: TorchModule, metadata: dict[str, Any], subject: str) -> bool:
        """Do what torch's own hooks would. Returns whether it is an activation checkpoint."""
        is_checkpointed = False
        for kind in ("_state_dict_pre_hooks", "_state_dict_hooks"):
            for hook in members(member(module.state, kind)):
                is_named = hook.kind == "code" and isinstance(hook.contents, Constant)
                name = str(getattr(hook.contents, "value", "")) if is_named else hook.type_name
                if name == _CHECKPOINT_HOOK:
                    is_checkpointed = True
                elif name == _SPECTRAL_NORM_HOOK and (norm := member(hook, "fn")):
                    versions = metadata.setdefault("spectral_norm", {})
                    versions[f"{plain_member(norm, 'name')}.version"] = 1
                elif not (name.endswith(_FSDP_HOOK) and self._note_sharded(hook)):
                    self.doubts.append(f"{subject} has the state-dict hook {name}")
        return is_checkpointed

    def _note_sharded(self, hook: Description) -> bool:
        """FSDP2 may have left a gathered copy in a parameter's place, and in a narrower dtype."""
        groups = (member(cell, "cell_contents") for cell in members(member(hook, "__closure__")))
        parameters = [each for g in groups if g for each in members(member(g, "fsdp_params"))]
        for parameter in parameters:
            if (sharded := member(parameter, "sharded_param")) is None:
                return False
            copies = (member(parameter, name) for name in _GATHERED)
            self._sharded |= {copy: sharded for copy in copies if copy and copy.term is not None}
        return bool(parameters)


def state_dict(
    path: str, module: Description, unwrap: bool, module_of: Callable[[int], Description]
) -> StateDict:
    """`module_of` gives the same module as another rank of its process group has saved it."""
    keys = Keys(module, unwrap)
    made = StateDict(path, {}, keys.metadata, keys.doubts)
    peers: dict[int, Keys] = {}
    tensors: dict[Description, Tensor] = {}

    def of_rank(key: str, rank: int) -> Description:
        if rank not in peers:
            peers[rank] = Keys(module_of(rank), unwrap)
        if key not in peers[rank].values:
            raise UnreadableTensor(f"is sharded, and the module of rank {rank} lacks it")
        return peers[rank].values[key]

    for key, value in keys.values.items():
        try:
            if value not in tensors and shards.is_dtensor(value):
                tensors[value] = shards.assembled(value, partial(of_rank, key))
            elif value not in tensors:
                tensors[value] = tensor_of(value)
            made.tensors[key] = tensors[value]
        except UnreadableTensor as error:
            made.doubts.append(f"{key} {error}")
            made.skipped.append(key)
    return made


def _unwrapped(key: str) -> str:
    """Not without `module`: in a saved state dict, DDP looks like any submodule of that name."""
    return ".".join(name for name in key.split(".") if name not in (_COMPILED, _CHECKPOINTED))


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.values()))
    return value is None or type(value) in (bool, int, float, str)
