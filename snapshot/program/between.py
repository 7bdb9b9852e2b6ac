"""The code between `load_or` and a loop runs again at a resume, and must not apply twice."""

from collections.abc import Mapping
from typing import Any

from snapshot.codec.types import rng
from snapshot.core.program_names import ProgramName
from snapshot.program.baseline import Baseline
from snapshot.program.fingerprint import Fingerprint, fingerprint
from snapshot.program.undo import SavedContents

_RNG = "<generators>"


class BetweenLoops:
    """Notes what that code changes, and after a resume undoes those changes.

    A name that only this code changes is not state. A change that it makes only at a resume, as
    when it grows the population, stays.
    """

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._changed: set[ProgramName] = set()
        self._before: dict[ProgramName, Fingerprint] | None = None
        self._rng_before: dict[str, Any] = {}
        self._loops = self._saved_loops = 0
        self._restored: dict[ProgramName, SavedContents] | None = None
        self._restored_rng: dict[str, Any] = {}

    def record(self) -> dict[str, Any]:
        loops = max(self._loops, self._saved_loops)
        return {"loops": loops, "between": sorted(map(list, self._changed))}

    def resumed(self, record: Mapping[str, Any]) -> None:
        """Call once a load has put the state back."""
        self._changed = {ProgramName(*each) for each in record.get("between", ())}
        self._loops, self._saved_loops = 0, record.get("loops", 0)
        self._restored = {
            name: SavedContents(value)
            for name, value in self._baseline.state().items()
            if name in self._changed
        }
        self._restored_rng = rng.capture_globals()

    def begin(self) -> None:
        """Call when `load_or` returns, and when a loop ends."""
        for watch in list(self._baseline.watches.values()):
            watch.state |= self._baseline.differing(watch)
        self._before = {name: fingerprint(value) for name, value in self._baseline.state().items()}
        self._rng_before = rng.capture_globals()

    def end(self) -> None:
        """Call when a loop begins."""
        before, self._before = self._before, None
        self._loops += 1
        if before is None:
            return
        baseline = self._baseline
        baseline.refresh()
        for watch in list(baseline.watches.values()):
            # What is new here is set up again at each resume, so it belongs to the baseline.
            if names := baseline.differing(watch):
                watch.rebase(names)
                self._changed |= {ProgramName(watch.owner.key, name) for name in names}
        now = self._baseline.state()
        changed = {name for name in before if fingerprint(now.get(name)) != before[name]}
        states = rng.capture_globals()
        changed |= {
            ProgramName(_RNG, kind)
            for kind, state in self._rng_before.items()
            if states.get(kind) != state
        }
        if self._restored is not None and self._loops <= self._saved_loops:
            self._undo(changed & self._changed)
        else:
            self._changed |= changed

    def went_on(self) -> None:
        """Call when a loop takes a step: from then on nothing runs for a second time."""
        self._restored = None

    def _undo(self, names: set[ProgramName]) -> None:
        assert self._restored is not None
        for name in names & self._restored.keys():
            self._baseline.watches[name.owner].owner.assign(
                name.name, self._restored[name].put_back()
            )
        if kinds := {name.name for name in names if name.owner == _RNG}:
            saved = {kind: self._restored_rng[kind] for kind in kinds & self._restored_rng.keys()}
            rng.restore_globals(rng.capture_globals() | saved)
