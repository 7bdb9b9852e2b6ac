"""Vector environments."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, async_vector_env

import registry
from snapshot.adapters.support import interrupts
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, moved, require
from snapshot.adapters.support.subprocess_envs import PlaceholderEnv, kill
from snapshot.adapters.support.worker_loop import WorkerLoop
from snapshot.codec.types.instance_state import replace_attributes

registrar = registry.Registrar("snapshot.gymnasium")

_LOOP = WorkerLoop(
    pipe="pipe",
    variables=("env", "observation_space", "action_space", "autoreset", "observation"),
    idle_command=("_call", ("render_mode", (), {})),
)
_PROCESS_BOUND = ("parent_pipes", "processes", "error_queue")


def get_sync_state(envs: Any) -> Attributes:
    """`make_vec` passes the constructors as a generator, which is spent but still held."""
    require(envs, "env_fns")
    spent = isinstance(envs.env_fns, Iterator)
    return {**attributes_of(envs), "env_fns": () if spent else envs.env_fns}


def _check_worker(worker: Any) -> None:
    if worker is None and not hasattr(async_vector_env, "_async_worker"):
        raise moved(AsyncVectorEnv, ["_async_worker"])
    _LOOP.check(worker or async_vector_env._async_worker)


def _get_async_state(envs: Any) -> Attributes:
    require(envs, "_state", "worker", "context", "daemon", "shared_memory", "observations")
    state = attributes_of(envs, *_PROCESS_BOUND)
    if envs.closed:
        return state
    if envs._state is not async_vector_env.AsyncState.DEFAULT:
        call = envs._state.value
        raise registry.Refusal(f"{call}_async() is unanswered: call {call}_wait() before the save")
    if not all(process.is_alive() for process in envs.processes):
        raise registry.Refusal("the process of one of its environments has died: create it again")
    _check_worker(envs.worker)
    return {**state, "processes": _LOOP.capture(envs.parent_pipes)}


def _set_async_state(envs: Any, state: Attributes) -> None:
    kill(vars(envs).get("processes", ()))
    replace_attributes(envs, {})
    if "processes" not in state:
        replace_attributes(
            envs, {**state, "parent_pipes": [], "processes": [], "error_queue": None}
        )
        return
    _check_worker(state["worker"])
    placeholder = partial(
        PlaceholderEnv, state["single_observation_space"], state["single_action_space"]
    )
    settings = ("shared_memory", "context", "daemon", "worker", "autoreset_mode")
    AsyncVectorEnv.__init__(
        envs, [placeholder] * state["num_envs"], **{name: state[name] for name in settings}
    )
    registry.on_failure(partial(kill, envs.processes))
    _LOOP.fill(envs.parent_pipes, state["processes"])
    own = {name: vars(envs)[name] for name in _PROCESS_BOUND}
    if envs.shared_memory:
        own["observations"] = envs.observations
        _copy_into(envs.observations, state["observations"])
    replace_attributes(envs, {**state, **own})


def _shield(envs: Any) -> bool:
    is_idle = envs._state is async_vector_env.AsyncState.DEFAULT
    if is_idle and not envs.closed:
        _check_worker(envs.worker)
        _LOOP.ignore_interrupts(envs.parent_pipes)
    return is_idle or envs.closed


def _copy_into(target: Any, source: Any) -> None:
    """Copy a batch of observations of any space."""
    if isinstance(target, np.ndarray):
        target[...] = source
    elif isinstance(target, dict):
        for key in target:
            _copy_into(target[key], source[key])
    elif isinstance(target, tuple):
        for part, saved in zip(target, source, strict=True):
            _copy_into(part, saved)


interrupts.shields[AsyncVectorEnv] = _shield
adapt(registrar, SyncVectorEnv, get_sync_state, replace_attributes)
adapt(registrar, AsyncVectorEnv, _get_async_state, _set_async_state)
