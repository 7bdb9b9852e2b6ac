"""`program-state`: a resume puts a global back to before what another store's loop did to it."""

from datetime import datetime
from typing import NamedTuple

from snapshot.core.program_names import ProgramName
from snapshot.errors import Notice
from snapshot.program.baseline import Baseline
from snapshot.program.saving import notice


class _Saved(NamedTuple):
    """The store that last saved or restored a name here, that snapshot's time, and the value."""

    path: str
    created: datetime
    value_id: int


_latest: dict[ProgramName, _Saved] = {}


def note(path: str, baseline: Baseline | None, created: datetime) -> None:
    """Call after a loop's save."""
    for name, value in baseline.state().items() if baseline else ():
        _latest[name] = _Saved(path, created, id(value))


class Resume:
    """Made before the load. A name that a sweep has assigned anew holds no other loop's work."""

    def __init__(self, path: str, baseline: Baseline | None) -> None:
        self._path, self._baseline = path, baseline
        self._of_others = {
            name: saved
            for name, saved in _latest.copy().items()
            if saved.path != path and saved.value_id == _value_id(baseline, name)
        }

    def notices(self, created: datetime) -> list[Notice]:
        """Stores that resume in the order in which they saved, as phases do, undo nothing."""
        note(self._path, self._baseline, created)
        return [
            notice(
                name,
                f"is put back as {self._path} saved it, which undoes the later changes of the loop "
                f"on {other.path}: keep it in a variable of a function such as main(), and pass "
                "each loop its own part",
            )
            for name in (self._baseline.state() if self._baseline else ())
            if (other := self._of_others.get(name)) and other.created > created
        ]


def _value_id(baseline: Baseline | None, name: ProgramName) -> int:
    watch = baseline.watches.get(name.owner) if baseline else None
    return id(watch.owner.members().get(name.name) if watch else None)
