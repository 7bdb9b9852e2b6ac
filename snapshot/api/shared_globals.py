"""`program-state`: a resume puts a global back to before what another store's loop did to it."""

from datetime import datetime

from snapshot.core.program_names import ProgramName
from snapshot.errors import Notice
from snapshot.program.baseline import Baseline
from snapshot.program.saving import notice

_latest: dict[ProgramName, tuple[str, datetime]] = {}
"""The store that last saved or restored each name here, and the time of that snapshot."""


def note(path: str, baseline: Baseline | None, created: datetime) -> None:
    """Call after a loop's save."""
    _latest.update(dict.fromkeys(_state(baseline), (path, created)))


def at_resume(path: str, baseline: Baseline | None, created: datetime) -> list[Notice]:
    """Stores that resume in the order in which they saved, as phases do, undo nothing."""
    undone = {
        name: other
        for name in _state(baseline)
        for other, when in [_latest.get(name, (path, created))]
        if other != path and when > created
    }
    note(path, baseline, created)
    return [
        notice(
            name,
            f"is put back as {path} saved it, which undoes the later changes of the loop on "
            f"{other}: keep it in a variable of a function such as main(), and pass each loop "
            "its own part",
        )
        for name, other in undone.items()
    ]


def _state(baseline: Baseline | None) -> list[ProgramName]:
    watches = list(baseline.watches.values()) if baseline else []
    return [ProgramName(watch.owner.key, name) for watch in watches for name in watch.state]
