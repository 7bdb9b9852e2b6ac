"""Reads the options of this process's actor back from what Ray made of them."""

import re
from typing import Any

import ray

from snapshot.ray_compat import actor_handles, gcs, probe, this_worker

common_pb2 = probe.module("ray.core.generated.common_pb2")
core_worker_pb2 = probe.module("ray.core.generated.core_worker_pb2")

VERSION_STAMP = "_ray_commit"
"""A key that Ray adds to a runtime environment."""
IN_GROUP = re.compile(r"(?P<name>.+)_group_(?:(?P<bundle>\d+)_)?[0-9a-f]{36}")
"""What a resource is called once a placement group holds it."""


def own_bundle() -> int:
    """The bundle of its placement group that this actor asked for, or -1 for any."""
    matches = map(IN_GROUP.fullmatch, gcs.own_record().required_resources)
    return next((int(match["bundle"]) for match in matches if match and match["bundle"]), -1)


def read_back() -> dict[str, Any]:
    """What the cluster remembers of the options of an actor that recorded none."""
    record = gcs.own_record()
    loan = actor_handles.lend_handle(ray.get_runtime_context().current_actor)
    handle = core_worker_pb2.ActorHandle.FromString(loan)
    # It goes without saying for the others, which cannot do without it.
    is_serial = this_worker.own_max_concurrency() == 1 and not this_worker.own_event_loop()
    resources = {
        match["name"] if (match := IN_GROUP.fullmatch(name)) else name: amount
        for name, amount in record.required_resources.items()
    }
    resources.pop("bundle", None)
    cpus = resources.pop("CPU", 0)
    options = {
        "num_gpus": resources.pop("GPU", None),
        "memory": resources.pop("memory", None),
        "resources": resources,
        "name": record.name,
        "namespace": record.ray_namespace != this_worker.job_namespace() and record.ray_namespace,
        "lifetime": record.is_detached and "detached",
        "label_selector": dict(record.label_selector),
        "max_restarts": record.max_restarts,
        "max_task_retries": this_worker.own_max_task_retries(),
        "max_concurrency": this_worker.own_max_concurrency(),
        "allow_out_of_order_execution": is_serial and handle.allow_out_of_order_execution,
        "max_pending_calls": max(handle.max_pending_calls, 0),
        "fallback_strategy": [
            {"label_selector": _selector(each.label_selector)}
            for each in record.fallback_strategy.options
        ],
    }
    always = {"num_cpus": cpus} | (
        {} if handle.enable_task_events else {"enable_task_events": False}
    )
    return always | {name: value for name, value in options.items() if value}


def _selector(message: Any) -> dict[str, str]:
    return {
        each.label_key: ("!" if each.operator == common_pb2.LABEL_OPERATOR_NOT_IN else "")
        + f"in({','.join(each.label_values)})"
        for each in message.label_constraints
    }
