"""Process groups and device meshes. Both stand for groups that the loading process is in."""

from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d
from torch.distributed.device_mesh import DeviceMesh

from registry import Refusal, Registrar
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of
from snapshot.errors import RestoreError
from snapshot.program import process_group

registrar = Registrar("snapshot.distributed")

_PLACE = "__rank_and_world_size__"
_GROUPS = "__groups__"


def _get_group(group: Any) -> dict[str, Any]:
    if group not in distributed_c10d._world.pg_names:
        raise Refusal(
            "it has been destroyed, or init_process_group() or new_group() did not make it: save "
            "before destroy_process_group(), or list it in transient="
        )
    name = None if group is dist.GroupMember.WORLD else group.group_name
    return {"name": name, "ranks": dist.get_process_group_ranks(group)}


def _find_group(state: dict[str, Any]) -> Any:
    if state["name"] is None:
        return process_group.default_group()
    return process_group.find_subgroup(state["name"], state["ranks"])


def _get_mesh(mesh: Any) -> Attributes:
    if not dist.is_initialized():
        raise Refusal("its process group has been destroyed: save before destroy_process_group()")
    state = attributes_of(mesh) | {"_hash": None}  # That of a string differs between processes.
    state.pop("_pg_registry", None)
    known = {name: group for group, name in distributed_c10d._world.pg_names.items()}
    groups = {name: known[name] for name in getattr(mesh, "_dim_group_names", ())}
    return {**state, _PLACE: (dist.get_rank(), dist.get_world_size()), _GROUPS: groups}


def _set_mesh(mesh: Any, state: Attributes) -> None:
    default = process_group.default_group()
    rank, size = state.pop(_PLACE)
    if (rank, size) != (default.rank(), default.size()):
        raise RestoreError(
            f"it holds the shards of rank {rank} of {size}, and this process is rank "
            f"{default.rank()} of {default.size()}: give each rank its own state, in a group of "
            "the same size"
        )
    groups = state.pop(_GROUPS)
    vars(mesh).update(state, _pg_registry=dict(groups))


registrar.adapter(dist.ProcessGroup, get_state=_get_group, rebuild=_find_group)
adapt(registrar, DeviceMesh, _get_mesh, _set_mesh)
