"""An environment for simulators whose state cannot be captured. A load replays the episode."""

import copy
import sys
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import gymnasium

from snapshot.adapters.gymnasium.episode_record import (
    EpisodeRecord,
    checksum,
    copy_of,
    global_generators_kept,
    plain_attributes,
)
from snapshot.codec.serializable import serializable
from snapshot.core.notices import NoticeLog
from snapshot.errors import Notice, RestoreError

_SEEDS = 2**31
"""Some simulators keep a seed in a C int."""
_ATTRIBUTES = "_checksums_at_the_save"


@serializable(transient=["env"])
class ResumableEnv(gymnasium.Env):
    """Runs each episode in a new `make_env()`, and is saved as its seed, options and actions.

    A load replays them, and raises `RestoreError` if an observation or a reward differs. So the
    seed and the actions must decide the whole episode. `make_env` returns a gymnasium environment,
    or a parallel one of PettingZoo.

    The attributes of the running environment can be read through this one. One that is assigned
    through it is assigned in each later episode too. A method called through it is replayed.
    """

    env: Any
    """The running environment. None once this one is closed."""

    def __init__(self, make_env: Callable[[], Any]) -> None:
        if not callable(make_env):
            raise TypeError(
                f"ResumableEnv takes a function that makes an environment, not a "
                f"{type(make_env).__name__}: pass `lambda: gymnasium.make(...)`, for example"
            )
        self._make_env, self._is_closed = make_env, False
        self._assigned: dict[str, Any] = {}
        self._record = EpisodeRecord()
        self.env = None
        self._call("make")
        self.__dict__.update(_description_of(self.env))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        # Every episode gets a seed, since a new simulator would otherwise take one at random.
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(_SEEDS))
        used = None if self.env is None else self.env.unwrapped
        self.close()
        self._record = EpisodeRecord(self._record.draws_globally)
        self._call("make")
        if self.env.unwrapped is used:
            raise ValueError("make_env returned the same environment again: it must make a new one")
        self._is_closed = False
        for assignment in self._assigned.items():
            self._call("assign", copy_of(assignment))
        return self._call("reset", {"seed": seed, "options": options})

    def step(self, action: Any) -> Any:
        return self._call("step", action)

    def render(self) -> Any:
        # It is replayed too: LunarLander, for one, removes bodies from its world as it draws.
        return self._call("render")

    def close(self) -> None:
        env, self.env, self._is_closed = self.env, None, True
        if env is not None:
            env.close()
            _free_box2d_world(env.unwrapped)

    def __getstate__(self) -> dict[str, Any]:
        attributes = {} if self.env is None else plain_attributes(self.env.unwrapped)
        return {**vars(self), _ATTRIBUTES: attributes}

    def after_restore(self) -> None:
        """Replay the episode. A subclass that has its own `after_restore` must call this one."""
        saved = self.__dict__.pop(_ATTRIBUTES, {})
        if self._is_closed:
            return
        with global_generators_kept():
            for number, (name, argument, expected) in enumerate(self._record.calls):
                self._record.before_call(number)
                if checksum(_outcome(name, self._run(name, copy_of(argument)))) != expected:
                    message = self._difference(number)
                    self.close()
                    raise RestoreError(message)
        _warn_of_changes(self.env.unwrapped, saved)

    def __getattr__(self, name: str) -> Any:
        if (layer := self._layer_with(name)) is None:
            raise AttributeError(f"neither ResumableEnv nor its environment has {name!r}")
        value = getattr(layer, name)
        owner = value.__self__ if type(value) is MethodType else None
        is_its_method = getattr(owner, "unwrapped", None) is self.env.unwrapped
        return partial(self._call_method, name) if is_its_method else value

    def __setattr__(self, name: str, value: Any) -> None:
        if _has(self, name) or self._layer_with(name) is None:
            super().__setattr__(name, value)
        else:
            self._assigned[name] = copy_of(value)
            self._call("assign", (name, value))

    def _call_method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        try:
            copy_of((args, kwargs))
        except Exception:  # Such as a body of the simulator, which a new one would not know.
            return self._run("method", (name, args, kwargs))
        return self._call("method", (name, args, kwargs))

    def _call(self, name: str, argument: Any = None) -> Any:
        if self.env is None and name != "make":
            raise gymnasium.error.ResetNeeded(f"call reset() before {name}(): this one is closed")
        with self._record.recording(name, argument) as outcome:
            result = self._run(name, argument)
            outcome += _outcome(name, result)
        return result

    def _run(self, name: str, argument: Any) -> Any:
        match name:
            case "make":
                self.env = _checked(self._make_env())
            case "assign":
                setattr(self._layer_with(argument[0]) or self.env.unwrapped, *argument)
            case "method":
                method, args, kwargs = argument
                return getattr(self._layer_with(method), method)(*args, **kwargs)
            case "reset":
                return self.env.reset(**argument)
            case "step":
                return self.env.step(argument)
            case "render":
                return self.env.render()
        return None

    def _layer_with(self, name: str) -> Any:
        """The outermost wrapper, or else the environment itself, that has this public attribute."""
        layer = vars(self).get("env")
        if layer is None or name.startswith("_"):
            return None
        while not _has(layer, name) and isinstance(layer, gymnasium.Wrapper):
            layer = layer.env
        layers = (layer, layer.unwrapped)
        held = (each for each in layers if _has(each, name))
        return next(held, layer if hasattr(layer, name) else None)

    def _difference(self, number: int) -> str:
        calls = self._record.calls[: number + 1]
        steps = sum(name == "step" for name, _, _ in calls)
        seed = next((argument["seed"] for name, argument, _ in calls if name == "reset"), None)
        return (
            f"the replay of {type(self.env.unwrapped).__name__} with seed {seed} differs from the "
            f"saved episode at {f'step {steps}' if steps else 'its reset'}. Load with the code "
            "and the version of the simulator that saved it. If those are unchanged, make the "
            "environment depend only on its seed, options and actions: draw from self.np_random"
        )


def _warn_of_changes(simulator: object, saved: dict[str, int]) -> None:
    replayed = plain_attributes(simulator)
    if names := [name for name in saved if replayed.get(name) != saved[name]]:
        reason = (
            f"has a {type(simulator).__name__} whose {', '.join(names)} had another value at the "
            "save than after the replay: change the simulator only by assigning an attribute or "
            "calling a method of the ResumableEnv"
        )
        NoticeLog().warn([Notice("", "ResumableEnv", reason, "unreplayed-change")])


def _has(obj: object, name: str) -> bool:
    return name in vars(obj) or hasattr(type(obj), name)


def _outcome(name: str, result: Any) -> list[Any]:
    """All but the info, which may hold times."""
    return list(result[:-1]) if name in ("reset", "step") else []


def _checked(env: Any) -> Any:
    if hasattr(env, "agent_iter"):
        raise TypeError("ResumableEnv cannot take turns: use the game's parallel_env")
    if not all(hasattr(env, name) for name in ("reset", "step", "close", "unwrapped")):
        raise TypeError(f"make_env must return an environment, not a {type(env).__name__}")
    return env


def _description_of(env: Any) -> dict[str, Any]:
    """What stays from one episode to the next. A space has a generator, and so is state."""
    found = {name: getattr(env, name, None) for name in ("render_mode", "spec")}
    found["metadata"] = dict(getattr(env, "metadata", {}))
    for name in ("observation_space", "action_space"):
        space = getattr(env, name)
        if callable(space):  # PettingZoo has one for each agent.
            spaces = copy.deepcopy({agent: space(agent) for agent in env.possible_agents})
            found |= {name: spaces.__getitem__, f"{name}s": spaces}
        else:
            found[name] = copy.deepcopy(space)
    return found


def _free_box2d_world(env: Any) -> None:
    """A world and its contact listener hold each other through C++, and are never collected."""
    world = getattr(env, "world", None)
    if (box2d := sys.modules.get("Box2D")) and isinstance(world, box2d.b2World):
        world.contactListener = None
        for name, value in list(vars(world).items()):
            if isinstance(value, box2d.b2ContactListener):
                delattr(world, name)
