"""Puts back the globals and class attributes that first changed after a snapshot.

That snapshot does not hold them, since they were still as at the baseline.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from snapshot import codec
from snapshot.core.program_names import DELETED, STATE, UNSAVED, ProgramName, program_roles
from snapshot.errors import Notice
from snapshot.program.baseline import Baseline
from snapshot.program.fingerprint import fingerprint
from snapshot.program.saving import notice
from snapshot.program.watch import Watch

CHANGED = (STATE, DELETED, UNSAVED)
"""The roles of the names that had changed by the time of a snapshot."""


@dataclass(frozen=True)
class _Original:
    """A value that can change, and a copy of what it held at the baseline."""

    value: object
    copy: codec.Frozen


class Originals:
    """Copies of the unchanged values, for a process that cannot be started again: the driver."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self.by_name: dict[ProgramName, _Original] = {}

    def update(self, header: Mapping[str, Any]) -> None:
        """Call at each capture, with its root's header."""
        baseline, roles = self._baseline, program_roles(header)
        for watch in baseline.relevant(baseline.saved_types):
            members = watch.owner.members()
            for key in watch.fingerprints.keys() & members.keys():
                name = ProgramName(watch.owner.key, key)
                is_covered = name in self.by_name or roles.get(name) in CHANGED
                if not (is_covered or baseline.is_excluded(watch, key)):
                    copy = codec.freeze(members[key], strict=False, spill=True)
                    self.by_name[name] = _Original(members[key], copy)

    def forget_state(self, header: Mapping[str, Any]) -> None:
        """Call at each commit. What a snapshot holds needs no copy, which would keep it alive."""
        for name, role in program_roles(header).items():
            if role in CHANGED:
                self.by_name.pop(name, None)


def _changed_since(baseline: Baseline, header: Mapping[str, Any]) -> Iterator[tuple[Watch, str]]:
    roles = program_roles(header)
    baseline.refresh()
    for watch, key in list(baseline.changed(baseline.saved_types)):
        before = watch.fingerprints.get(key)
        if roles.get(ProgramName(watch.owner.key, key)) not in CHANGED and (
            before is None or before != fingerprint(watch.owner.members().get(key))
        ):
            yield watch, key


def can_roll_back(baseline: Baseline, header: Mapping[str, Any]) -> bool:
    """Without `Originals`: a baseline keeps scalars and code, but only fingerprints of the rest."""
    return UNSAVED not in program_roles(header).values() and not any(
        key in watch.fingerprints for watch, key in _changed_since(baseline, header)
    )


def unsaved_notices(header: Mapping[str, Any]) -> list[Notice]:
    reason = "is not rolled back, since the snapshot could not hold it"
    return [notice(name, reason) for name, role in program_roles(header).items() if role == UNSAVED]


def roll_back(
    baseline: Baseline, header: Mapping[str, Any], remedy: str, originals: Originals | None = None
) -> list[Notice]:
    """Call before the snapshot with this header is decoded. Reports what stays as it is."""
    notices = []
    for watch, key in list(_changed_since(baseline, header)):
        name = ProgramName(watch.owner.key, key)
        original = originals.by_name.get(name) if originals else None
        if key in watch.fixed:
            watch.owner.assign(key, watch.fixed[key])
        elif key not in watch.fingerprints:
            watch.owner.remove(key)
        elif original and not original.copy.problems:
            watch.owner.assign(key, original.copy.thaw(overwrite=codec.Overwrite(original.value)))
        else:
            notices.append(notice(name, f"has changed since the snapshot, and stays so: {remedy}"))
    return notices
