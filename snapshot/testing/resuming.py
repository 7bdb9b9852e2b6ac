"""Runs the original here, and its copy in a new process."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import ray

import snapshot
from registry import index
from snapshot.actors import class_registry
from snapshot.codec.code import names
from snapshot.core.catalog import Catalog
from snapshot.ray_compat import (
    actor_options,
    pickling,
)
from snapshot.storage import open_snapshot
from snapshot.stream_format.header import Header
from snapshot.testing.observations import Observation, first_difference
from snapshot.testing.trial import OBSERVED, SNAPSHOT, TRIAL, Trial, advance, run_on

T = TypeVar("T")


def assert_resumes(
    make: Callable[[], T],
    step: Callable[[T], object],
    observe: Callable[[T], object],
    *,
    before: int = 3,
    after: int = 3,
    timeout: float | None = 1800,
) -> None:
    """Raise `AssertionError` unless a copy restored in a new process goes on as the original.

    `make()` is stepped `before` times and saved. Then it and its copy are each observed, and
    observed again after each of `after` more steps. The copy gets a local Ray cluster of its own
    if this process has one.

    Args:
        timeout: Seconds that the new process may take in all.
    """
    __tracebackhide__ = True
    for name, count, least in (("before", before, 0), ("after", after, 1)):
        if type(count) is not int or count < least:
            raise ValueError(f"{name} must be a number of steps, {least} or more, not {count!r}")
    obj = make()
    for _ in range(before):
        advance(obj, step)
    with tempfile.TemporaryDirectory(prefix="snapshot-resume-") as name:
        folder = Path(name)
        snapshot.save(obj, folder / SNAPSHOT)
        # Packed now: what `step` and `observe` close over must be as it was at the save.
        _pack(folder, step, observe, after)
        original = run_on(obj, step, observe, after)
        resumed = _resume(folder, timeout)
    for done, (one, other) in enumerate(zip(original, resumed, strict=True)):
        if difference := first_difference(one, other):
            when = f"after step {done} of {after}" if done else "right after the load, at step 0"
            raise AssertionError(f"the resumed copy differs {when}: {difference}")


def _pack(folder: Path, step: Any, observe: Any, after: int) -> None:
    stored = open_snapshot(folder / SNAPSHOT)
    nodes = Catalog.from_contents(stored.contents, len(stored.part_sizes)).nodes
    headers = [Header.from_plain(node.header) for node in nodes if node.header]
    used = {node.class_name for node in nodes}.union(*(header.names for header in headers))
    # The new process can import neither this one's main script nor what a function defined.
    known = {name: cls for name, cls in class_registry.known().items() if "<locals>" in name}
    code = {name: known[name] for name in used & known.keys()}
    code |= {name: names.find(name) for name in used - known.keys() if names.is_of_main(name)}
    rules = [index.find(key) for header in headers for key, _, module in header.rules if not module]
    trial = Trial(step, observe, after, code, rules, _cluster_options())
    try:
        (folder / TRIAL).write_bytes(pickling.dumps_code(trial))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"step and observe cannot be sent to a new process: {error}") from error


def _cluster_options() -> dict[str, Any] | None:
    """Arguments of `ray.init` for a cluster with as much room as this one."""
    if not ray.is_initialized():
        return None
    resources = ray.cluster_resources()
    own = ("CPU", "GPU", "memory", "object_store_memory", "node:", "accelerator_type:", "bundle_")
    return {
        "num_cpus": int(resources.get("CPU", 0)),
        "num_gpus": int(resources.get("GPU", 0)),
        "object_store_memory": min(int(resources["object_store_memory"]), 2 << 30),
        "resources": {
            name: amount
            for name, amount in resources.items()
            if not name.startswith(own) and not actor_options.IN_GROUP.fullmatch(name)
        },
        "runtime_env": {"env_vars": ray.get_runtime_context().runtime_env.get("env_vars", {})},
    }


def _resume(folder: Path, timeout: float | None) -> list[Observation]:
    __tracebackhide__ = True
    command = [sys.executable, "-c", "from snapshot.testing.trial import main; main()", str(folder)]
    search = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    log = folder / "output"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            env={**os.environ, "PYTHONPATH": search},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        failure = f"ended with status {process.wait(timeout)}"
    except subprocess.TimeoutExpired:
        failure = f"did not finish in {timeout} s"
    finally:
        with suppress(ProcessLookupError):  # Its cluster and its environments go with it.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if not (folder / OBSERVED).exists():
        tail = log.read_text(errors="replace")[-8000:]
        raise AssertionError(f"the process of the resumed copy {failure}:\n{tail}")
    return pickle.loads((folder / OBSERVED).read_bytes())
