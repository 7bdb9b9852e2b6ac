"""pymunk. A `Space` pickles itself, but without all that its solver carries between steps."""

from typing import Any

import pymunk

from registry import Registrar
from snapshot.adapters.support.inexact import warn_of

registrar = Registrar("snapshot.pymunk")


def _drift(space: Any) -> str | None:
    if not space.current_time_step or not (space.shapes or space.constraints):
        return None
    return (
        "pymunk cannot export all that its solver knows of contacts and joints, so a loaded space "
        "drifts from this one: simulate it in a snapshot.ResumableEnv to be exact"
    )


warn_of(registrar, pymunk.Space, _drift)
