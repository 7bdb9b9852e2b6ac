"""`DistributedDataParallel`, with the layout of its gradient buckets.

A gradient's place in its bucket decides the order in which three or more ranks are summed, and so
the bits. The reducer sorts its buckets once, by the order of the first backward pass.
"""

import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from registry import Refusal, Registrar, report_loss
from snapshot.adapters.support.attributes import (
    Attributes,
    adapt,
    attributes_of,
    overrides_getstate,
    require,
)
from snapshot.codec.after_restore import when_whole
from snapshot.codec.types.instance_state import replace_attributes

registrar = Registrar("snapshot.distributed")

_REDUCER = "__reducer__"
_WITH_HOOKS_OF_THEIR_OWN = ("mixed_precision", "_delay_all_reduce_params", "_use_python_reducer")
_SAMPLE_RATE = 100
"""The reducer's default for how seldom it updates its log."""

_sorted: "weakref.WeakKeyDictionary[Any, list[Any]]" = weakref.WeakKeyDictionary()
"""By reducer, its parameters in the order of its final buckets. Asking costs their memory."""


def _get_state(ddp: Any) -> Any:
    if overrides_getstate(type(ddp), DistributedDataParallel):
        return NotImplemented
    require(ddp, "_has_rebuilt_buckets", "_comm_hooks")
    in_backward = any(hasattr(each, "_in_backward_optimizers") for each in ddp.parameters())
    if in_backward or any(map(vars(ddp).get, _WITH_HOOKS_OF_THEIR_OWN)):
        raise Refusal(
            "mixed_precision=, delayed all-reduces, the Python reducer and optimizers in the "
            "backward pass cannot be saved: keep its .module, list it in transient=, and wrap the "
            "module again in after_restore()"
        )
    if _may_forget_used_parameters(ddp):
        report_loss(
            "with find_unused_parameters=True, it may hold gradients from no_sync(), and a load "
            "forgets that they have yet to be reduced: save after the optimizer's zero_grad()"
        )
    return {**attributes_of(ddp, "reducer", "logger"), _REDUCER: _describe_reducer(ddp)}


def _may_forget_used_parameters(ddp: Any) -> bool:
    """The reducer does not show which were used since it last reduced.

    Nor does the wrapper tell a forward pass under `no_sync` from one under `no_grad`.
    """
    return (
        ddp.find_unused_parameters
        and not ddp.require_forward_param_sync
        and ddp.process_group.size() > 1
        and any(each.grad is not None and each.grad.any() for each in ddp.parameters())
    )


def _describe_reducer(ddp: Any) -> dict[str, Any]:
    reducer = ddp.reducer
    if reducer not in _sorted:  # Only its log tells what it has seen.
        reducer._set_ddp_runtime_logging_sample_rate(1)
        ddp.logger.set_runtime_stats_and_log()
        reducer._set_ddp_runtime_logging_sample_rate(_SAMPLE_RATE)
    log = ddp._get_ddp_logging_data()
    is_sorted = bool(ddp._has_rebuilt_buckets or log.get("has_rebuilt_buckets"))
    state = {"is_sorted": is_sorted, "first_backward": [], "hook": log.get("comm_hook")}
    parameters = _sorted.get(reducer) or _in_bucket_order(ddp, log)
    if is_sorted:
        _sorted[reducer] = parameters
    elif ddp.static_graph:
        if ddp._static_graph_delay_allreduce_enqueued and ddp.process_group.size() > 2:
            report_loss(
                "with static_graph=True, it sums in another order after a load until it has sorted "
                "its buckets: save after its third step"
            )
    elif not ddp.find_unused_parameters:
        order = _numbers(log, "prev_iteration_grad_ready_order_indices")
        state["first_backward"] = order if len(order) == len(parameters) else []
    return {**state, "parameters": parameters}


def _in_bucket_order(ddp: Any, log: dict[str, Any]) -> list[Any]:
    if not any(getattr(module, "sparse", None) is True for module in ddp.module.modules()):
        buckets = ddp.reducer._get_zeros_like_grad_buckets()
        return [each for bucket in buckets for each in bucket.parameters()]
    # The reducer does not show buckets of sparse gradients.
    parameters, _ = ddp._build_params_for_reducer()
    if len(parameters) != log["num_parameter_tensors"]:
        raise Refusal("requires_grad has changed since it was wrapped: set that back for the save")
    return [parameters[n] for n in _numbers(log, "rebuilt_per_bucket_param_indices")] or parameters


def _numbers(log: dict[str, Any], key: str) -> list[int]:
    return list(map(int, log.get(key, "").replace(",", " ").split()))


def _set_state(ddp: Any, state: Attributes) -> None:
    if (old := vars(ddp).get("reducer")) is not None:
        old._remove_autograd_hooks()
    saved = state.pop(_REDUCER)
    replace_attributes(ddp, state)
    when_whole(ReducerResume(ddp, **saved))


@dataclass
class ReducerResume:
    """Gives a wrapper a new reducer, once its module is whole."""

    ddp: Any
    parameters: list[Any]
    """Those that it reduces, in the order of its buckets."""
    is_sorted: bool
    first_backward: list[int]
    """If the next forward pass is to sort the buckets, the order in which the gradients came."""
    hook: str | None

    def after_restore(self) -> None:
        ddp, group = self.ddp, self.ddp.process_group
        self._follow_parameters()
        with ExitStack() as undo, torch.inference_mode(False), torch.enable_grad():
            reduced = set(self.parameters)
            for each in ddp.module.parameters():  # The run may have frozen some since.
                undo.callback(each.requires_grad_, each.requires_grad)
                undo.callback(setattr, each, "grad", each.grad)
                each.requires_grad, each.grad = each in reduced, None
            undo.callback(setattr, ddp, "process_group", group)
            ddp.process_group = _group_of_one()
            self._build()
        ddp.reducer._update_process_group(group)
        ddp._has_rebuilt_buckets = self.is_sorted
        if self.is_sorted:
            _sorted[ddp.reducer] = self.parameters
        if ddp.static_graph:  # It counts the uses of each parameter again, in its next step.
            ddp._static_graph_delay_allreduce_enqueued = False
            ddp.logger._set_static_graph()
        if getattr(ddp, "_require_manual_backward_finalization", False):
            ddp.require_manual_backward_finalization = True
        hooks, ddp._comm_hooks = ddp._comm_hooks, []
        for hook, state in hooks:
            ddp.register_comm_hook(state, hook)
        if self.hook and not hooks:
            kind = getattr(dist.BuiltinCommHookType, self.hook.rpartition(".")[2])
            ddp._register_builtin_comm_hook(kind)

    def _follow_parameters(self) -> None:
        """`map_location=` may have put them on another device."""
        ddp, device = self.ddp, self.parameters[0].device
        if device != ddp.device and not ddp.is_multi_device_module:
            index = device.index if ddp.device_ids else None
            ddp.device, ddp.device_type, ddp.output_device = device, device.type, index
            ddp.device_ids = None if index is None else [index]

    def _build(self) -> None:
        ddp = self.ddp
        parameters, sparse = ddp._build_params_for_reducer()
        if self.is_sorted:
            is_sparse = dict(zip(parameters, sparse, strict=True))
            parameters, sparse = self.parameters, [is_sparse[each] for each in self.parameters]
        names = ddp._build_debug_param_to_name_mapping(parameters)
        ddp._ddp_init_helper(parameters, sparse, names, ddp.static_graph)
        if ddp.static_graph:
            ddp.reducer._set_static_graph()
        if self.is_sorted:
            ddp.reducer._push_all_rebuilt_params()
            ddp.reducer._rebuild_buckets()
        elif self.first_backward:
            ddp.reducer.prepare_for_forward()
            ddp.reducer.prepare_for_backward([])
            for index in self.first_backward:
                zeros = torch.zeros_like(parameters[index])
                parameters[index].backward(zeros.to_sparse(1) if sparse[index] else zeros)


def _group_of_one() -> Any:
    """Sorting the buckets is a collective, and so is a backward pass."""
    store = dist.HashStore()
    group, gloo = dist.ProcessGroup(store, 0, 1), dist.ProcessGroupGloo(store, 0, 1)
    group._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
    for device in ("cpu", "cuda"):
        group._register_backend(torch.device(device), dist.ProcessGroup.BackendType.GLOO, gloo)
    return group


adapt(registrar, DistributedDataParallel, _get_state, _set_state)
