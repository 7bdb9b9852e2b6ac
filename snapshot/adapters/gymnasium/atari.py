"""Atari environments, through the emulator's `cloneState` and `restoreState`.

That state lacks one thing. With sticky actions, which the v5 games have, the emulator sometimes
repeats the last action instead of the new one, and it neither saves that action nor tells it.
So a save finds it by experiment, and a load teaches it to the new emulator.
"""

import os
import select
import signal
import warnings
from contextlib import suppress
from typing import Any

from ale_py import ALEInterface, ALEState
from ale_py.env import AtariEnv

from registry import Registrar, report_loss
from snapshot.adapters.gymnasium import ezpickle
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of
from snapshot.core import deadline
from snapshot.errors import BusyError

registrar = Registrar("snapshot.ale_py")

_FRAMES = 32
"""Enough for a new action to get through: at the usual 0.25, all stick once in 2**64."""
_ACTIONS = range(18)
_NOOP = 0
_SETTINGS = {
    "repeat_action_probability": "Float",
    "max_num_frames_per_episode": "Int",
    "frame_skip": "Int",
    "color_averaging": "Bool",
}


def _settings(ale: ALEInterface) -> dict[str, Any]:
    return {key: getattr(ale, f"get{kind}")(key) for key, kind in _SETTINGS.items()}


def _restore(ale: ALEInterface, state: ALEState, last_action: int) -> None:
    ale.restoreState(state)
    for _ in range(_FRAMES):
        ale.act(last_action)
    ale.restoreState(state)


def _try_actions(ale: ALEInterface, state: ALEState) -> int | None:
    """A last action with which the next frames go as they do with the real one. Spoils `ale`."""

    def next_frame() -> ALEState:
        ale.act(_NOOP)
        return ale.cloneState(include_rng=True)

    real = [next_frame() for _ in range(_FRAMES)]
    for action in _ACTIONS:
        _restore(ale, state, action)
        if all(frame.equals(next_frame()) for frame in real):
            return action
    return None


def _last_action(ale: ALEInterface, state: ALEState) -> int | None:
    """Run `_try_actions` in a fork, which is the only way to copy an emulator whole."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        # Python warns of a fork among threads. This child takes no lock and only emulates.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            if (action := _try_actions(ale, state)) is not None:
                os.write(writing, bytes([action]))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        waiting = select.poll()
        waiting.register(reading, select.POLLIN)
        timeout = deadline.TIMEOUT.get()
        if not waiting.poll(None if timeout is None else timeout * 1000):
            os.kill(child, signal.SIGKILL)
            raise BusyError(f"the emulator did not answer in {timeout} s")
        answer = os.read(reading, 1)
    finally:
        os.close(reading)
        # Ray can be set to reap its workers' children itself.
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
    return answer[0] if answer else None


def _get_state(env: Any) -> Attributes:
    attributes = ezpickle.capture(env, attributes_of(env, "ale"))
    state, settings = env.ale.cloneState(include_rng=True), _settings(env.ale)
    last_action = _last_action(env.ale, state) if settings["repeat_action_probability"] else _NOOP
    if last_action is None:
        report_loss(
            "the emulator will repeat a continuous action that it does not reveal, so the next "
            "frames may differ: make it with repeat_action_probability=0"
        )
    emulator = {"state": state, "settings": settings, "last_action": last_action or _NOOP}
    return {**attributes, "ale": emulator}


def _set_state(env: Any, state: Attributes) -> None:
    emulator = state["ale"]
    ezpickle.construct(env, {name: value for name, value in state.items() if name != "ale"})
    if _settings(env.ale) != emulator["settings"]:
        for key, value in emulator["settings"].items():
            getattr(env.ale, f"set{_SETTINGS[key]}")(key, value)
        env.load_game()
    _restore(env.ale, emulator["state"], emulator["last_action"])


adapt(registrar, AtariEnv, _get_state, _set_state)
