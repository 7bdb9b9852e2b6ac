"""Groups of learners. A local learner is a member like any other.

RLlib joins several learners in a process group as it starts them, before they get their state.
"""

from typing import Any

from ray.rllib.core.learner.learner_group import LearnerGroup

import registry
from snapshot.adapters.rllib import workers
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.codec.types.instance_state import replace_attributes

registrar = registry.Registrar("snapshot.rllib")

_NOUN = "learner"
_LEARNERS = "remote_learners"
_CLUSTER_BOUND = ("_backend_executor", "_workers", "_worker_manager")


def _get_state(group: Any) -> Attributes:
    require(group, "config", "_module_spec", "_is_shut_down")
    if group.is_local:
        return attributes_of(group)
    if group._is_shut_down:
        raise registry.Refusal("its learner has been stopped: save before calling stop()")
    state = attributes_of(group, *_CLUSTER_BOUND)
    return {**state, _LEARNERS: workers.capture(dict(enumerate(group._workers)), _NOUN)}


def _set_state(group: Any, state: Attributes) -> None:
    attributes = dict(state)
    learners = attributes.pop(_LEARNERS, None)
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
        workers.check_room(len(learners), _needs(state["config"]), _NOUN)
        registry.on_failure(group.shutdown)
        LearnerGroup.__init__(group, config=state["config"], module_spec=state["_module_spec"])
    replace_attributes(
        group, {**attributes, **{name: vars(group)[name] for name in _CLUSTER_BOUND}}
    )
    workers.fill(dict(enumerate(group._workers)), learners, _NOUN)


def _needs(config: Any) -> dict[str, float]:
    """The resources of one learner."""
    cpus, gpus = config.num_cpus_per_learner, config.num_gpus_per_learner
    if cpus == "auto":
        cpus = 0 if gpus else 1
    return {"CPU": cpus, "GPU": gpus, **(config.custom_resources_per_learner or {})}


adapt(registrar, LearnerGroup, _get_state, _set_state)
