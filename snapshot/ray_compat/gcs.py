"""The tables of the cluster's Global Control Service, and its key-value store.

Each call raises `BusyError` if it takes longer than the timeout that `deadline.limit` has set.
"""

from typing import Any

import ray
from ray.util.placement_group import PlacementGroup

from snapshot.ray_compat import probe
from snapshot.ray_compat.gcs_timeout import bounded

worker = probe.module("ray._private.worker")
state = probe.module("ray._private.state")
common_pb2 = probe.module("ray.core.generated.common_pb2")
gcs_pb2 = probe.module("ray.core.generated.gcs_pb2")

_KV_NAMESPACE = b"ray-snapshot"


@bounded
def actor_record(identity: bytes) -> Any:
    return gcs_pb2.ActorTableData.FromString(state.state.get_actor_info(ray.ActorID(identity)))


def own_record() -> Any:
    return actor_record(worker.global_worker.actor_id.binary())


def own_restarts() -> int:
    return own_record().num_restarts


def actor_state(identity: bytes) -> str:
    """Such as `ALIVE`, `DEAD`, `RESTARTING` or `PENDING_CREATION`."""
    return gcs_pb2.ActorTableData.ActorState.Name(actor_record(identity).state)


def node_of(identity: bytes) -> str:
    return actor_record(identity).address.node_id.hex()


def restarts(identity: bytes) -> int:
    return actor_record(identity).num_restarts


def running_methods() -> dict[bytes, list[str]]:
    """By actor id, the calls that Ray last saw running. Slow, and a second behind."""
    running: dict[bytes, list[str]] = {}
    ended = {common_pb2.FINISHED, common_pb2.FAILED}
    for event in _task_events():
        states = set(event.state_updates.state_ts_ns)
        if common_pb2.RUNNING in states and not states & ended:
            method = event.task_info.func_or_class_name.rpartition(".")[2]
            running.setdefault(event.task_info.actor_id, []).append(method)
    return running


@bounded
def _task_events() -> list[Any]:
    if hasattr(state.state, "_get_all_task_events"):  # Not in Ray 2.55.
        return state.state._get_all_task_events()
    events = state.state._connect_and_get_accessor().get_task_events()
    return [gcs_pb2.TaskEvents.FromString(event) for event in events]


def placement_group(identity: bytes) -> Any:
    return PlacementGroup(ray.PlacementGroupID(identity))


@bounded
def placement_group_options(identity: bytes) -> dict[str, Any] | None:
    """The arguments that made a placement group, or `None` if it was removed."""
    accessor = state.state._connect_and_get_accessor()
    found = accessor.get_placement_group_info(ray.PlacementGroupID(identity))
    record = gcs_pb2.PlacementGroupTableData.FromString(found or b"")
    if not found or record.state == gcs_pb2.PlacementGroupTableData.REMOVED:
        return None
    options = {
        "bundles": [dict(bundle.unit_resources) for bundle in record.bundles],
        "strategy": common_pb2.PlacementStrategy.Name(record.strategy),
        "name": record.name,
        "lifetime": "detached" if record.is_detached else None,
    }
    if any(bundle.label_selector for bundle in record.bundles):
        options["bundle_label_selector"] = [dict(each.label_selector) for each in record.bundles]
    return options


@bounded
def nodes() -> list[dict[str, Any]]:
    return ray.nodes()


@bounded
def named_actor(name: str, namespace: str | None) -> Any:
    return ray.get_actor(name, namespace)


@bounded
def named_placement_group(name: str) -> Any:
    return ray.util.get_placement_group(name)


@bounded
def create_placement_group(**options: Any) -> Any:
    return ray.util.placement_group(**options)


@bounded
def remove_placement_group(group: Any) -> None:
    ray.util.remove_placement_group(group)


@bounded
def kill(handle: Any) -> None:
    ray.kill(handle)


@bounded
def draining_nodes() -> set[str]:
    return set(state.state.get_draining_nodes())


@bounded
def free_resources_by_node() -> dict[str, dict[str, float]]:
    return state.available_resources_per_node()


@bounded
def autoscaler_limits() -> dict[str, float] | None:
    """The most of each resource that the cluster may grow to, or `None` if it does not grow."""
    return state.state.get_max_resources_from_cluster_config()


@bounded
def post(key: bytes, value: bytes) -> None:
    """Put a value where every process of the cluster can `fetch` it."""
    worker.global_worker.gcs_client.internal_kv_put(key, value, True, _KV_NAMESPACE, None)


@bounded
def fetch(key: bytes) -> bytes | None:
    return worker.global_worker.gcs_client.internal_kv_get(key, _KV_NAMESPACE, None)


def check_that_it_answers() -> None:
    """Before calls such as `.remote()`, which would wait for it with no limit."""
    fetch(b"nothing")


@bounded
def withdraw(key: bytes) -> None:
    worker.global_worker.gcs_client.internal_kv_del(key, False, _KV_NAMESPACE, None)
