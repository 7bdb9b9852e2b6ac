"""FSDP2, which is `fully_shard`: its own objects, less what is tied to a process or a device."""

import pkgutil
import weakref
from typing import Any

import torch
from torch.distributed._composable.contract import REGISTRY_KEY, STATE_KEY
from torch.distributed._composable_state import _module_state_mapping
from torch.distributed.fsdp import FSDPModule
from torch.distributed.fsdp._fully_shard._fsdp_param import FSDPParam
from torch.distributed.fsdp._fully_shard._fsdp_param_group import FSDPCommContext, FSDPParamGroup

from registry import Refusal, Registrar
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.codec.types.instance_state import replace_attributes

registrar = Registrar("snapshot.distributed")

_STATES = "__composable_states__"
_REGISTRY = "__composable_registry__"
_STREAMS = "__streams__"
_UNDER_WAY = "a gather or a reduction of its shards is under way: save after the optimizer's step"


def _get_module(module: Any) -> Attributes:
    """torch makes up the names of these two attributes in each process."""
    state = attributes_of(module, STATE_KEY, REGISTRY_KEY)
    states = vars(module)[STATE_KEY].items()
    state[_STATES] = {f"{api.__module__}:{api.__qualname__}": each for api, each in states}
    return {**state, _REGISTRY: vars(module)[REGISTRY_KEY]}


def _set_module(module: Any, state: Attributes) -> None:
    states = {
        pkgutil.resolve_name(api).__wrapped__: each for api, each in state.pop(_STATES).items()
    }
    registry = state.pop(_REGISTRY)
    replace_attributes(module, {**state, STATE_KEY: states, REGISTRY_KEY: registry})
    for each in states.values():
        if hasattr(type(each), "_lazy_init"):
            _module_state_mapping[module] = weakref.ref(each)


def _get_parameter(parameter: Any) -> Attributes:
    require(parameter, "all_gather_outputs", "_unsharded_inner_tensors")
    state = attributes_of(parameter) | {"grad_offload_event": None}
    whole = state.get("_unsharded_param")
    if whole is not None and _local(whole).untyped_storage().nbytes():
        return state  # It is gathered, as a root's is after a forward pass with no backward pass.
    if whole is not None and whole.grad is not None:
        raise Refusal(_UNDER_WAY)
    state.pop("_unsharded_param", None)  # Its memory is freed. The next gather makes another.
    return state | {"all_gather_outputs": [], "_unsharded_inner_tensors": []}


def _set_parameter(parameter: Any, state: Attributes) -> None:
    replace_attributes(parameter, state)
    if (whole := state.get("_unsharded_param")) is None:
        return
    # FSDP frees these by resizing their storage, which only torch's own memory allows.
    copies: dict[int, Any] = {}
    tensors = [_local(whole), *state["all_gather_outputs"], *state["_unsharded_inner_tensors"]]
    for tensor, storage in [(each, each.untyped_storage()) for each in tensors]:
        if not storage.resizable():
            copy = copies.setdefault(storage.data_ptr(), storage.clone())
            tensor.data = tensor.new_empty(0).set_(
                copy, tensor.storage_offset(), tensor.shape, tensor.stride()
            )


def _local(tensor: Any) -> Any:
    return getattr(tensor, "_local_tensor", tensor)


def _get_parameter_group(group: Any) -> Attributes:
    require(group, "_all_gather_result")
    if group._all_gather_result is not None:
        raise Refusal(_UNDER_WAY)
    waits = ("_post_reduce_event", "_reshard_after_forward_event", "_all_reduce_state")
    return attributes_of(group) | dict.fromkeys(waits)


def _get_context(context: Any) -> Attributes:
    """A save waits for the device, so no event or buffer of earlier work is needed."""
    state = attributes_of(context)
    if state.get("active_gradient_reduction") is not None:
        raise Refusal(_UNDER_WAY)
    if "all_gather_stream" not in state:
        return state
    waits = ("all_gather_state", "reduce_scatter_states", "_last_post_reduce_events")
    kept = {k: v for k, v in state.items() if k not in waits and not k.endswith("_stream")}
    return {**kept, _STREAMS: context.device_handle.__name__.rpartition(".")[2]}


def _set_context(context: Any, state: Attributes) -> None:
    replace_attributes(context, {})
    if device := state.pop(_STREAMS, None):
        context.lazy_init(torch.device(device))
    vars(context).update(state)


registrar.adapter(
    FSDPModule,
    get_state=_get_module,
    set_state=_set_module,
    allocate=object.__new__,  # Its own `__new__` builds the class that was sharded.
    subclasses=True,
)
adapt(registrar, FSDPParam, _get_parameter, _set_parameter)
adapt(registrar, FSDPParamGroup, _get_parameter_group, replace_attributes)
adapt(registrar, FSDPCommContext, _get_context, _set_context)
