"""`DTensor`: the local shard, and as plain data where that lies in the whole tensor."""

from typing import Any

import torch
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

from registry import Registrar, report_loss
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of
from snapshot.codec.types.instance_state import replace_attributes

registrar = Registrar("snapshot.distributed")


def _get_state(tensor: Any) -> dict[str, Any]:
    """A load needs none of the entries from `shape` to `coordinate`. They are for readers."""
    if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
        report_loss("its gradient hooks are not saved: register them in after_restore()")
    mesh, local = tensor.device_mesh, tensor._local_tensor
    _, offsets = compute_local_shape_and_global_offset(tensor.shape, mesh, tensor.placements)
    coordinate = mesh.get_coordinate()
    state = {
        # The result of a redistribution may still be on its way.
        "local": local.wait() if hasattr(local, "wait") else local,
        "shape": list(tensor.shape),
        "offsets": list(map(int, offsets)),
        "placements": list(map(_plain, tensor.placements)),
        "mesh": mesh.mesh.tolist(),
        "coordinate": None if coordinate is None else list(coordinate),
        "spec": tensor._spec,
        "requires_grad": tensor.requires_grad,
        "grad": tensor.grad if tensor.is_leaf or tensor.retains_grad else None,
        "attributes": dict(vars(tensor)),
    }
    if tensor.is_leaf and getattr(tensor, "_has_grad_dtype_override", False):
        state["grad_dtype"] = tensor.grad_dtype
    return state


def _plain(placement: Any) -> list[Any]:
    details = ("dim", "split_factor", "reduce_op")
    values = [getattr(placement, name) for name in details if hasattr(placement, name)]
    return [type(placement).__name__.lstrip("_"), *values]


def _allocate(cls: Any) -> Any:
    return torch.Tensor._make_wrapper_subclass(cls, (0,))


def _set_state(tensor: Any, state: dict[str, Any]) -> None:
    local, spec = state["local"], state["spec"]
    with torch.no_grad():
        new = DTensor(local, spec, requires_grad=False)
    if not hasattr(tensor, "_spec") or _form(tensor) != _form(new):
        torch._C._swap_tensor_impl(tensor, new)
    tensor._local_tensor, tensor._spec = local, spec
    vars(tensor).clear()
    vars(tensor).update(state["attributes"])
    tensor.grad = None
    tensor.requires_grad = state["requires_grad"]
    if "grad_dtype" in state:
        tensor.grad_dtype = state["grad_dtype"]
    tensor.grad = state["grad"]


def _form(tensor: Any) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, tensor.is_leaf


def _get_spec(spec: Any) -> Attributes:
    return attributes_of(spec) | {"_hash": None}  # That of a string differs between processes.


registrar.adapter(
    DTensor, get_state=_get_state, allocate=_allocate, set_state=_set_state, pickles=True
)
adapt(registrar, DTensorSpec, _get_spec, replace_attributes)
