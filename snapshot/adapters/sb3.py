"""Stable-Baselines3. A model is saved as its attributes; these are the members that need help."""

import csv
import inspect
from functools import partial
from typing import Any

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.monitor import ResultsWriter
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnvWrapper, subproc_vec_env

import registry
from snapshot.adapters.support import interrupts
from snapshot.adapters.support.attributes import (
    Attributes,
    adapt,
    adapt_past_getstate,
    attributes_of,
    moved,
    require,
)
from snapshot.adapters.support.subprocess_envs import PlaceholderEnv, kill
from snapshot.adapters.support.worker_loop import WorkerLoop
from snapshot.codec.types.instance_state import replace_attributes

registrar = registry.Registrar("snapshot.stable_baselines3")

_LOOP = WorkerLoop(
    pipe="remote", variables=("env", "reset_info"), idle_command=("has_attr", "step")
)
_PROCESS_BOUND = ("remotes", "work_remotes", "processes")


def _get_wrapper_state(wrapper: Any) -> Attributes:
    # Not through `__getstate__`: that of VecNormalize drops the environment and running returns.
    return attributes_of(wrapper, "class_attributes")


def _set_wrapper_state(wrapper: Any, state: Attributes) -> None:
    replace_attributes(
        wrapper, {**state, "class_attributes": dict(inspect.getmembers(type(wrapper)))}
    )


def _get_writer_state(writer: Any) -> Attributes:
    require(writer, "file_handler")
    return {**attributes_of(writer, "logger"), "logger": writer.logger.fieldnames}


def _set_writer_state(writer: Any, state: Attributes) -> None:
    replace_attributes(
        writer, {**state, "logger": csv.DictWriter(state["file_handler"], state["logger"])}
    )


def _check_worker() -> None:
    if not hasattr(subproc_vec_env, "_worker"):
        raise moved(SubprocVecEnv, ["_worker"])
    _LOOP.check(subproc_vec_env._worker)


def _get_subprocess_state(envs: Any) -> Attributes:
    require(envs, "closed", "waiting")
    state = attributes_of(envs, *_PROCESS_BOUND)
    if envs.closed:
        return state
    if envs.waiting:
        raise registry.Refusal("step_async() is unanswered: call step_wait() before the save")
    if not all(process.is_alive() for process in envs.processes):
        raise registry.Refusal("the process of one of its environments has died: create it again")
    _check_worker()
    return {
        **state,
        "processes": _LOOP.capture(envs.remotes),
        "__start_method__": envs.processes[0]._start_method,
    }


def _set_subprocess_state(envs: Any, state: Attributes) -> None:
    kill(vars(envs).get("processes", ()))
    if "processes" not in state:
        replace_attributes(envs, {**state, **dict.fromkeys(_PROCESS_BOUND, ())})
        return
    _check_worker()
    placeholder = partial(PlaceholderEnv, state["observation_space"], state["action_space"])
    SubprocVecEnv.__init__(envs, [placeholder] * state["num_envs"], state["__start_method__"])
    registry.on_failure(partial(kill, envs.processes))
    _LOOP.fill(envs.remotes, state["processes"])
    replace_attributes(envs, {**state, **{name: vars(envs)[name] for name in _PROCESS_BOUND}})
    del envs.__start_method__


def _shield(envs: Any) -> bool:
    if not (envs.waiting or envs.closed):
        _check_worker()
        _LOOP.ignore_interrupts(envs.remotes)
    return envs.closed or not envs.waiting


interrupts.shields[SubprocVecEnv] = _shield
adapt(registrar, VecEnvWrapper, _get_wrapper_state, _set_wrapper_state)
adapt_past_getstate(registrar, HerReplayBuffer)  # It drops the environment that gives its rewards.
adapt(registrar, ResultsWriter, _get_writer_state, _set_writer_state)
adapt(registrar, SubprocVecEnv, _get_subprocess_state, _set_subprocess_state)
