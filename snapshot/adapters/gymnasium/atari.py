"""Atari environments, through the emulator's `cloneState` and `restoreState`.

That state lacks what the emulator did last. With sticky actions, which the v5 games have, it
sometimes repeats the last action instead of the new one. And in Qbert and Tetris, a reset leaves a
frame half drawn. The emulator tells neither, so a save finds the last action or the reset by
experiment, and a load teaches it to the new emulator.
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
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.core import deadline
from snapshot.errors import BusyError

registrar = Registrar("snapshot.ale_py")

_FRAMES = 32
"""Enough for a new action to get through: at the usual 0.25, all stick once in 2**64."""
_ACTIONS = range(18)
_NOOP = 0
_RESET = 40
"""In place of a last action. It is the emulator's number for the console's switch."""
_SETTINGS = {
    "repeat_action_probability": "Float",
    "max_num_frames_per_episode": "Int",
    "frame_skip": "Int",
    "color_averaging": "Bool",
}


def _settings(ale: ALEInterface) -> dict[str, Any]:
    return {key: getattr(ale, f"get{kind}")(key) for key, kind in _SETTINGS.items()}


def _restore(ale: ALEInterface, state: ALEState, last_action: int) -> None:
    if last_action == _RESET:
        ale.reset_game()
    else:
        ale.restoreState(state)
        for _ in range(_FRAMES):
            ale.act(last_action)
    ale.restoreState(state)


def _try_actions(ale: ALEInterface, state: ALEState, continuous: bool) -> int | None:
    """A last action with which the next frames go as they do with the real one. Spoils `ale`."""

    def next_frame() -> tuple[ALEState, bytes]:
        ale.act(_NOOP)
        return ale.cloneState(include_rng=True), ale.getRAM().tobytes() + ale.getScreen().tobytes()

    real, alike = [next_frame() for _ in range(_FRAMES)], []
    sticky = ale.getFloat("repeat_action_probability") > 0
    for action in (*(_ACTIONS if sticky else [_NOOP]), _RESET):
        _restore(ale, state, action)
        same_state = same_view = True
        for real_state, real_view in real:
            new_state, view = next_frame()
            same_state = same_state and real_state.equals(new_state)
            same_view = same_view and view == real_view
            if not (same_state or same_view):
                break
        if same_state:
            return action
        if same_view:
            alike.append(action)
    # The state rounds the clock of Pitfall II's music chip, which shows in no frame and no memory.
    return alike[0] if alike and not continuous else None


def _last_action(ale: ALEInterface, state: ALEState, continuous: bool) -> int | None:
    """Run `_try_actions` in a fork, which is the only way to copy an emulator whole."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        # Python warns of a fork among threads. This child takes no lock and only emulates.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            if (action := _try_actions(ale, state, continuous)) is not None:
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
    require(env, "continuous")
    last_action = _last_action(env.ale, state, env.continuous)
    if last_action is None and env.continuous and settings["repeat_action_probability"]:
        report_loss(
            "the emulator will repeat a continuous action that it does not reveal, so the next "
            "frames may differ: make it with repeat_action_probability=0"
        )
    elif last_action is None:
        report_loss(
            "the emulator does not export all of its state at this frame, so the next frames may "
            "differ: save a step later, or use a snapshot.ResumableEnv"
        )
    if vars(env).get("sound_obs"):
        report_loss(
            "the emulator does not export its sound chip, so the 'sound' of later observations "
            "differs: use a snapshot.ResumableEnv to be exact"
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
