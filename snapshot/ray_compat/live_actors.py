"""The live actors of this job."""

from dataclasses import dataclass

from snapshot.ray_compat import probe
from snapshot.ray_compat.gcs_timeout import bounded

state = probe.module("ray._private.state")
worker = probe.module("ray._private.worker")
gcs_pb2 = probe.module("ray.core.generated.gcs_pb2")


@dataclass(frozen=True)
class LiveActor:
    """What the cluster says of one actor."""

    identity: bytes
    parent: bytes | None
    """The id of the live actor that started it, if one did."""
    module: str
    class_name: str
    is_detached: bool
    is_internal: bool
    node: str


@bounded
def of_this_job() -> list[LiveActor]:
    """One call to the Global Control Service."""
    accessor = state.state._connect_and_get_accessor()
    rows = accessor.get_actor_table(worker.global_worker.current_job_id, "ALIVE")
    records = [gcs_pb2.ActorTableData.FromString(row) for row in rows]
    by_process = {record.address.worker_id: record.actor_id for record in records}
    return [
        LiveActor(
            record.actor_id,
            by_process.get(record.owner_address.worker_id),
            record.function_descriptor.python_function_descriptor.module_name,
            record.class_name,
            record.is_detached,
            record.ray_namespace.startswith("_ray_internal"),
            record.address.node_id.hex(),
        )
        for record in records
    ]
