"""Environments that run in subprocesses, as gymnasium and Stable-Baselines3 start them."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import gymnasium

from snapshot import codec
from snapshot.adapters.support.attributes import moved


@dataclass(frozen=True)
class WorkerLoop:
    """What a library's worker loop looks like."""

    pipe: str
    """The variable that holds its end of the pipe."""
    variables: tuple[str, ...]
    """The variables that hold its state."""
    idle_command: tuple[str, Any]
    """A command that changes nothing and gets one reply."""

    def check(self, function: Callable[..., None]) -> None:
        """A visit to a loop without these variables would kill the worker, so look first."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        names = code.co_varnames + code.co_cellvars if code else ()
        if missing := [name for name in (self.pipe, *self.variables) if name not in names]:
            raise moved(function if code else type(function), missing)

    def capture(self, pipes: Sequence[Connection]) -> list[codec.Frozen]:
        """Each worker's variables and global generators."""
        from snapshot.adapters.support import worker_loop  # Late, since it imports Ray.

        return worker_loop.capture(self, pipes)

    def fill(self, pipes: Sequence[Connection], states: Sequence[codec.Frozen]) -> None:
        """The inverse of `capture`."""
        from snapshot.adapters.support import worker_loop

        worker_loop.fill(self, pipes, states)


def kill(processes: Iterable[BaseProcess]) -> None:
    """Not `terminate`: a worker forked after pygame has started ignores that signal."""
    for process in processes:
        process.kill()
        process.join()


class PlaceholderEnv(gymnasium.Env):
    """What a new worker holds until it is filled. The real constructors need not run."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.metadata: dict[str, Any] = {"render_modes": []}
