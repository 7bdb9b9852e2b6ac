"""Decides which actors are preloaded, and names the launcher in their runtime environments."""

import os
import re
import secrets
import shlex
import sys
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from snapshot.actors.preload.shadowing import shadowed
from snapshot.core.amounts import counted
from snapshot.core.catalog import Node
from snapshot.core.log import log
from snapshot.program.process import PRELOADABLE
from snapshot.ray_compat import actor_options, this_worker

_LAUNCHER = os.path.join(os.path.dirname(__file__), "launcher.py")
_NAME = "ray-snapshot-preload"
_SHELL = 'test -x "$1" -a -r "$4" && exec "$@"; shift 6; exec python "$@"'
"""A node that lacks this Python or this package starts the worker in its own way."""
_HARMLESS = {"config", "env_vars", "excludes", "py_modules", "working_dir"}
"""The keys of a runtime environment that leave Python and its start as they are."""


class Preloading:
    """The actors of one load. Each node runs one server for each distinct set of libraries."""

    def __init__(self) -> None:
        self._token, self._job = secrets.token_hex(8), this_worker.job_runtime_env()
        self._passed_over: dict[str, list[str]] = {}

    @cached_property
    def _shadowing(self) -> str | None:
        names = ", ".join(shadowed())
        return f"the program has its own copy of the installed {names}" if names else None

    def options(self, node: Node, cls: object, options: dict[str, Any]) -> dict[str, Any]:
        own = dict(options.get("runtime_env") or {})
        if reason := _objection(node, cls, options, self._job | own) or self._shadowing:
            self._passed_over.setdefault(reason, []).append(node.path)
            return options
        modules = ",".join(n for n in PRELOADABLE if n in _libraries(node))
        launch = [sys.executable, "-I", "-S", _LAUNCHER, self._token, modules]
        command = shlex.join(["sh", "-c", _SHELL, _NAME, *launch])
        return {**options, "runtime_env": {**own, "py_executable": command}}

    def report(self, refilled: int) -> None:
        """`refilled` counts the live actors that the load keeps."""
        if refilled:
            log.info(
                "%s had been started before the load, without preloading: to preload, create them "
                "in the function that load_or takes",
                counted(refilled, "actor"),
            )
        for reason, paths in self._passed_over.items():
            which = f"{counted(len(paths), 'actor')}, such as {paths[0] or 'the root'},"
            log.info("starting %s without preloading: %s", which, reason)


def without_launcher(runtime_env: Mapping[str, Any]) -> dict[str, Any]:
    """It belongs to one load. An actor that a preloaded one starts inherits it too."""
    return {
        key: value
        for key, value in runtime_env.items()
        if not (key == "py_executable" and _NAME in value)
    }


def _libraries(node: Node) -> Collection[str]:
    """A snapshot of format 1 records none, but names the classes that it holds."""
    names = node.header.get("names", ())
    return node.settings.get("libraries") or {re.split("[.:]", name)[0] for name in names}


def _objection(
    node: Node, cls: object, options: Mapping[str, Any], runtime_env: Mapping[str, Any]
) -> str | None:
    if sys.platform != "linux":
        return "it needs Linux"
    keys = {key for key, value in without_launcher(runtime_env).items() if value}
    if others := sorted(keys - _HARMLESS - {actor_options.VERSION_STAMP}):
        return f"the runtime environment has {', '.join(others)}"
    if options.get("num_gpus"):
        return "it is not done for actors with a GPU"
    if hasattr(cls, "before_restore") or node.settings.get("variables"):
        return "the actor's own code may set variables that a library reads as it is imported"
    return None
