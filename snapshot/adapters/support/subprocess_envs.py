"""Starts and ends the processes of vector environments, for gymnasium and Stable-Baselines3."""

from collections.abc import Iterable
from multiprocessing.process import BaseProcess
from typing import Any

import gymnasium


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
