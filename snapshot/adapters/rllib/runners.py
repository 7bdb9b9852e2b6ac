"""Groups of env runners."""

from typing import Any

from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils.actor_manager import FaultTolerantActorManager
from ray.tune.registry import ENV_CREATOR, _global_registry, register_env

import registry
from snapshot.adapters.rllib import requests, workers
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.codec.types.instance_state import replace_attributes
from snapshot.core import actor_resources

registrar = registry.Registrar("snapshot.rllib")

_NOUN = "env runner"
_RUNNERS = "remote_env_runners"
_OWED = "__owed_answers__"
_REGISTERED = "__registered_env__"


def _get_state(group: Any) -> Attributes:
    require(group, "_remote_config", "_remote_args", "_env_creator", "_make_worker")
    state = attributes_of(group, "_worker_manager", "_remote_config_obj_ref")
    manager = group._worker_manager
    env = group._remote_config.env
    return {
        **state,
        _RUNNERS: workers.capture(manager.actors(), _NOUN),
        _OWED: requests.capture(manager),
        _REGISTERED: isinstance(env, str) and _global_registry.contains(ENV_CREATOR, env),
    }


def _set_state(group: Any, state: Attributes) -> None:
    attributes = dict(state)
    runners, registered = attributes.pop(_RUNNERS), attributes.pop(_REGISTERED)
    owed, config = attributes.pop(_OWED, []), state["_remote_config"]
    attributes["_remote_args"] = {**state["_remote_args"], **actor_resources.overrides()}
    # `register_env` lasts as long as a cluster, and may have been called in an `__init__`.
    if registered and not _global_registry.contains(ENV_CREATOR, config.env):
        register_env(config.env, state["_env_creator"])
    manager = vars(group).get("_worker_manager")
    if manager is not None and not _can_take(group, {**state, **attributes}):
        manager.clear()
        manager = None
    # RLlib only hands the config's ref to new runners, and the config itself does as well.
    replace_attributes(
        group, {**attributes, "_remote_config_obj_ref": config, "_worker_manager": manager}
    )
    if manager is None:
        _start(group, len(runners))
    actors = group._worker_manager.actors()
    workers.fill(actors, dict(zip(actors, runners.values(), strict=True)), _NOUN)
    requests.restore(group._worker_manager, owed)


def _can_take(group: Any, state: Attributes) -> bool:
    """Whether the runners that `group` has can stand for the saved ones."""
    return bool(
        group.num_remote_workers() == group.num_healthy_remote_workers() == len(state[_RUNNERS])
        and group.env_runner_cls is state["env_runner_cls"]
        and group._remote_args == state["_remote_args"]
    )


def _start(group: Any, count: int) -> None:
    limit = group._remote_config.max_requests_in_flight_per_env_runner
    group._worker_manager = FaultTolerantActorManager(
        max_remote_requests_in_flight_per_actor=limit, init_id=1
    )
    if not count:
        return
    options = group._remote_args
    each = {"CPU": options["num_cpus"], "GPU": options["num_gpus"], **options["resources"]}
    workers.check_room(count, each, _NOUN)
    registry.on_failure(group._worker_manager.clear)
    group.add_workers(count, validate=False)  # Validation would wait without a deadline.


adapt(registrar, EnvRunnerGroup, _get_state, _set_state)
