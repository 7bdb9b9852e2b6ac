"""Groups of learners. A local learner is a member like any other.

RLlib joins several learners in a process group as it starts them, before they get their state.
"""

import copy
from typing import Any

from ray.rllib.core.learner.learner_group import LearnerGroup

import registry
from snapshot.adapters.rllib import requests, workers
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.codec.types.instance_state import replace_attributes
from snapshot.core import actor_resources

registrar = registry.Registrar("snapshot.rllib")

_NOUN = "learner"
_LEARNERS = "remote_learners"
_OWED = "__owed_answers__"
_CLUSTER_BOUND = ("_backend_executor", "_workers", "_worker_manager")


def _get_state(group: Any) -> Attributes:
    require(group, "config", "_module_spec", "_is_shut_down")
    if group.is_local:
        return attributes_of(group)
    if group._is_shut_down:
        raise registry.Refusal("its learner has been stopped: save before calling stop()")
    state = attributes_of(group, *_CLUSTER_BOUND)
    learners = workers.capture(dict(enumerate(group._workers)), _NOUN)
    return {**state, _LEARNERS: learners, _OWED: requests.capture(group._worker_manager)}


def _set_state(group: Any, state: Attributes) -> None:
    attributes = dict(state)
    learners, owed = attributes.pop(_LEARNERS, None), attributes.pop(_OWED, [])
    running = "_backend_executor" in vars(group) and not group._is_shut_down
    if running and not (
        len(group._workers) == len(learners or ())
        and _needs(group.config) == _needs(state["config"])
    ):
        group.shutdown()
        running = False
    if learners is None:
        replace_attributes(group, attributes)
        return
    if not running:
        group._is_shut_down = True  # Its `__del__` reads this, even if there is no room.
        config = _with_overrides(state["config"])
        workers.check_room(len(learners), _needs(config), _NOUN)
        registry.on_failure(group.shutdown)
        LearnerGroup.__init__(group, config=config, module_spec=state["_module_spec"])
    replace_attributes(
        group, {**attributes, **{name: vars(group)[name] for name in _CLUSTER_BOUND}}
    )
    workers.fill(dict(enumerate(group._workers)), learners, _NOUN)
    requests.restore(group._worker_manager, owed)


def _with_overrides(config: Any) -> Any:
    """A copy that serves only to start the learners."""
    names = {
        "num_cpus": "num_cpus_per_learner",
        "num_gpus": "num_gpus_per_learner",
        "resources": "custom_resources_per_learner",
    }
    if overrides := actor_resources.overrides():
        config = copy.copy(config)
        vars(config).update({names[name]: value for name, value in overrides.items()})
        # They start in a placement group, whose bundles cannot be empty.
        vars(config)["num_cpus_per_learner"] = config.num_cpus_per_learner or 0.001
    return config


def _needs(config: Any) -> dict[str, float]:
    """The resources of one learner."""
    cpus, gpus = config.num_cpus_per_learner, config.num_gpus_per_learner
    if cpus == "auto":
        cpus = 0 if gpus else 1
    return {"CPU": cpus, "GPU": gpus, **(config.custom_resources_per_learner or {})}


adapt(registrar, LearnerGroup, _get_state, _set_state)
