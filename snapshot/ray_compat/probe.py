"""Checks, once in each process, that this Ray has the private names that ray_compat uses."""

import functools
import importlib
import inspect
import pkgutil
from types import CodeType
from typing import Any

import ray

from snapshot.errors import SnapshotError

OLDEST = (2, 55)
NEWEST = (2, 61)

NAMES = {
    "ray._common.ray_option_utils": "validate_actor_options",
    "ray._common.utils": "resources_from_ray_options",
    "ray._private.async_compat": "has_async_methods",
    "ray._private.serialization": "_object_ref_deserializer split_buffer unpack_pickle5_buffers",
    "ray._private.serialization:SerializationContext": "is_in_band_serialization",
    "ray._private.state": "state available_resources_per_node",
    "ray._private.state:state": """_connect_and_get_accessor _get_all_task_events get_actor_info
        get_draining_nodes get_max_resources_from_cluster_config""",
    "ray._private.worker": "_connect_or_shutdown_lock _post_init_hooks global_worker",
    "ray._private.worker:Worker": """actor_id connected current_cluster_and_job current_job_id
        get_serialization_context mode node worker_id""",
    "ray._private.worker:connect": "core_worker gcs_client",
    "ray._raylet": "PythonFunctionDescriptor",
    "ray._raylet:CoreWorker": """add_object_out_of_scope_callback current_actor_is_asyncio
        current_actor_max_concurrency get_all_reference_counts get_current_task_id get_event_loop
        get_job_config get_objects get_pending_children_task_ids serialize_object_ref""",
    "ray._raylet:TaskID": "for_driver_task",
    "ray._raylet:GlobalStateAccessor": "get_actor_table get_placement_group_info get_task_events",
    "ray._raylet:InnerGcsClient": "internal_kv_del internal_kv_get internal_kv_put",
    "ray._raylet:ObjectRef": "call_site task_id",
    "ray._raylet:PythonFunctionDescriptor": "class_name",
    "ray.actor": "_modify_class",
    "ray.actor:_modify_class": "__ray_actor_class__ __ray_call__",
    "ray.actor:_ActorClassMetadata": "actor_creation_function_descriptor modified_class",
    "ray.actor:_ActorClassMethodMetadata.create": """__ray_concurrency_group__
        __ray_invocation_decorator__""",
    "ray.actor:ActorClass": "_remote",
    "ray.actor:ActorClass._ray_from_modified_class": "__ray_metadata__ _default_options",
    "ray.actor:ActorHandle": """_actor_id _deserialization_helper _serialization_helper
        _ray_actor_creation_function_descriptor _ray_cluster_and_job _ray_is_cross_language
        _ray_max_task_retries _ray_weak_ref""",
    "ray.actor:ActorMethod": "_actor _method_name",
    "ray.cloudpickle.cloudpickle": """Pickler _DYNAMIC_CLASS_TRACKER_BY_CLASS
        _DYNAMIC_CLASS_TRACKER_BY_ID _class_setstate _dynamic_class_reduce
        _get_or_create_tracker_id _make_skeleton_class _make_skeleton_enum""",
    "ray.core.generated.common_pb2": """FAILED FINISHED LABEL_OPERATOR_NOT_IN RUNNING
        PlacementStrategy""",
    "ray.core.generated.common_pb2:FallbackStrategy": "options",
    "ray.core.generated.common_pb2:LabelSelector": "label_constraints",
    "ray.core.generated.common_pb2:LabelSelectorConstraint": "label_key label_values operator",
    "ray.core.generated.core_worker_pb2:ActorHandle": """allow_out_of_order_execution
        enable_task_events max_pending_calls""",
    "ray.core.generated.common_pb2:Address": "node_id worker_id",
    "ray.core.generated.common_pb2:FunctionDescriptor": "python_function_descriptor",
    "ray.core.generated.common_pb2:PythonFunctionDescriptor": "module_name",
    "ray.core.generated.common_pb2:Bundle": "label_selector unit_resources",
    "ray.core.generated.common_pb2:JobConfig": "ray_namespace runtime_env_info",
    "ray.core.generated.common_pb2:TaskInfoEntry": "actor_id func_or_class_name",
    "ray.core.generated.gcs_pb2:ActorTableData": """ActorState actor_id address class_name
        fallback_strategy function_descriptor is_detached label_selector max_restarts name
        num_restarts owner_address ray_namespace required_resources state""",
    "ray.core.generated.gcs_pb2:PlacementGroupTableData": """REMOVED bundles is_detached name
        state strategy""",
    "ray.core.generated.gcs_pb2:TaskEvents": "state_updates task_info",
    "ray.core.generated.gcs_pb2:TaskStateUpdate": "state_ts_ns",
    "ray.core.generated.runtime_environment_pb2:RuntimeEnvInfo": "serialized_runtime_env",
    "ray.remote_function:RemoteFunction": "_default_options _function",
}
"""By the module, class or message that has them, or by the function that sets them."""

TUNE_NAMES = {
    "ray.tune.registry": "_global_registry _internal_kv_get _internal_kv_initialized _make_key",
    "ray.tune.registry:_Registry": "_registered _to_flush contains flush_values prefix",
}
"""Checked only where Tune's registry is in use, since it is slow to import and needs extras."""

SCHEDULER_NAMES = {
    "ray.train._internal.checkpoint_manager:_CheckpointManager": """_checkpoint_results
        _latest_checkpoint_result checkpoint_config""",
    "ray.train._internal.session:_TrainingResult": "checkpoint metrics",
    "ray.train._internal.storage:StorageContext": """current_checkpoint_index experiment_fs_path
        storage_filesystem""",
    "ray.tune.execution.tune_controller:TrialRunnerWrapper": "_tune_controller",
    "ray.tune.execution.tune_controller:TuneController": "_set_trial_status get_live_trials",
    "ray.tune.experiment.trial:Trial": "is_finished run_metadata storage",
    "ray.tune.schedulers.pbt:PopulationBasedTraining": """_burn_in_period _checkpoint_or_exploit
        _metric _perturbation_interval _quantiles _save_trial_state _trial_state""",
    "ray.tune.tune_config:TuneConfig": "num_samples",
    "ray.tune.trainable.metadata:_TrainingRunMetadata": """checkpoint_manager invalidate_cache
        num_failures""",
}
"""Checked only where `snapshot.tune.PopulationBasedTraining` is in use."""

EITHER = (
    {"_get_all_task_events", "get_task_events"},
    {"add_object_out_of_scope_callback", "get_all_reference_counts"},
)
"""One name of each pair is enough."""


def module(name: str) -> Any:
    """A private module of Ray. Raises `SnapshotError` if this Ray is not supported."""
    of_scheduler = any(place.startswith(f"{name}:") for place in SCHEDULER_NAMES)
    if reason := _objection(name in TUNE_NAMES, of_scheduler):
        raise SnapshotError(
            f"Ray {ray.__version__} is not supported: {reason}. This ray-snapshot is made for Ray "
            f"{OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]}: install one of those, as with "
            f"`pip install 'ray=={NEWEST[0]}.{NEWEST[1]}.*'`, or another release of ray-snapshot."
        )
    return importlib.import_module(name)


@functools.cache
def _objection(of_tune: bool, of_scheduler: bool = False) -> str | None:
    if tuple(map(int, ray.__version__.split(".")[:2])) < OLDEST:
        return "it is too old"
    missing = [
        (place, name)
        for place in (SCHEDULER_NAMES if of_scheduler else TUNE_NAMES if of_tune else NAMES)
        for name in _missing_from(place)
    ]
    absent = {name for _, name in missing}
    spared = {name for pair in EITHER if not pair <= absent for name in pair}
    moved = [f"{place.replace(':', '.')}.{name}" for place, name in missing if name not in spared]
    return f"{', '.join(moved)} {'has' if len(moved) == 1 else 'have'} moved" if moved else None


def _missing_from(place: str) -> list[str]:
    names = (NAMES | TUNE_NAMES | SCHEDULER_NAMES)[place].split()
    try:
        owner = pkgutil.resolve_name(place if ":" in place else f"{place}:")
    except (ImportError, AttributeError):
        return names
    # An instance's attributes are not on its class, but the code that sets them has their names.
    setter = inspect.unwrap(owner.__init__ if inspect.isclass(owner) else owner)
    known = _words(setter.__code__) if hasattr(setter, "__code__") else set()
    known.update(getattr(getattr(owner, "DESCRIPTOR", None), "fields_by_name", ()))
    return [name for name in names if name not in known and not hasattr(owner, name)]


def _words(code: CodeType) -> set[object]:
    inner = (_words(each) if isinstance(each, CodeType) else {each} for each in code.co_consts)
    return set(code.co_names).union(*inner)
