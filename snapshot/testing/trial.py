"""The steps that the original and its copy both take, and the process that the copy lives in."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

import snapshot
from snapshot.testing.observations import Observation, record

SNAPSHOT, TRIAL, OBSERVED = "snapshot", "trial", "observed"


@dataclass(frozen=True)
class Trial:
    """What the new process needs to load the copy and step it."""

    step: Callable[[Any], object]
    observe: Callable[[Any], object]
    steps: int
    code: dict[str, object]
    """What the snapshot names and no import can find."""
    rules: list[Any]
    """Likewise for recipes and adapters. Unpickling them registers them."""
    cluster: dict[str, Any] | None


def advance(obj: object, step: Callable[[Any], object]) -> None:
    """Take one step. If it returns Ray calls, wait for them, so that a failure is not missed."""
    result = step(obj)
    calls = result if isinstance(result, list | tuple) else [result]
    if refs := [call for call in calls if isinstance(call, ray.ObjectRef)]:
        ray.get(refs)


def run_on(
    obj: object, step: Callable[[Any], object], observe: Callable[[Any], object], steps: int
) -> list[Observation]:
    """Observe `obj` now, and after each step."""
    observations = [record(observe(obj))]
    for _ in range(steps):
        advance(obj, step)
        observations.append(record(observe(obj)))
    return observations


def main() -> None:
    folder = Path(sys.argv[1])
    trial: Trial = pickle.loads((folder / TRIAL).read_bytes())
    if trial.cluster is not None:
        ray.init(address="local", include_dashboard=False, **trial.cluster)
    obj = snapshot.load(folder / SNAPSHOT, renames=trial.code)
    observations = run_on(obj, trial.step, trial.observe, trial.steps)
    (folder / "partial").write_bytes(pickle.dumps(observations))
    (folder / "partial").rename(folder / OBSERVED)
