"""Encodes a root together with the program state of its process."""

import sys
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, cast

from snapshot import codec
from snapshot.codec.changing_containers import ContainerWatch
from snapshot.codec.origins import OriginSource
from snapshot.codec.program_section import ProgramSource
from snapshot.core.program_names import (
    DELETED,
    PROGRAM_STEP,
    STATE,
    UNSAVED,
    ProgramName,
)
from snapshot.errors import Notice
from snapshot.program import origins
from snapshot.program.baseline import Baseline
from snapshot.program.watch import Watch

PROGRAM_STATE = "program-state"
"""The name of the warnings about it."""
_TRIES = 3


def encode(obj: object, baseline: Baseline | None, **options: Any) -> codec.Encoded:
    """As `codec.encode`, but it tries again if another thread changes a container meanwhile."""
    if baseline is not None and (followed := origins.current.get()):
        options["origins"] = OriginSource(partial(followed.collect, cast(Any, obj)))
    for _ in range(_TRIES - 1):
        encoded = _encode(obj, baseline, watch=ContainerWatch(obj), **options)
        if not encoded.has_changed:
            return encoded
        del encoded
    return _encode(obj, baseline, watch=ContainerWatch(obj), **options)


def _encode(obj: object, baseline: Baseline | None, **options: Any) -> codec.Encoded:
    """Program state that cannot be saved is left out, with a notice."""
    if baseline is None or baseline.is_off:
        return codec.encode(obj, **options)
    baseline.refresh()
    selection = _Selection(baseline)
    while True:
        selection.count_references()
        source = ProgramSource(selection.collect, baseline.namespaces())
        encoded = codec.encode(obj, program=source, **options)
        if encoded.problems or not encoded.program.faults:
            return selection.recorded_in(encoded)
        selection.faults |= encoded.program.faults


class _Selection:
    """The names that one save takes along."""

    def __init__(self, baseline: Baseline) -> None:
        self.faults: dict[ProgramName, str] = {}
        self._baseline = baseline
        self._references: list[tuple[Watch, str, int]] = []
        self._roles: dict[ProgramName, str] = {}

    def count_references(self) -> None:
        """The pickler's memo refers to all that it writes, which shows the globals among those."""
        watches = self._baseline.relevant()
        self._references = [
            (w, n, _references(w, n)) for w in watches for n in w.fingerprints if n not in w.state
        ]

    def collect(self, types: Collection[type]) -> dict[ProgramName, object]:
        held = [(w, n) for w, n, before in self._references if _references(w, n) > before]
        changed = [(ProgramName(w.owner.key, n), w) for w, n in self._baseline.changed(types)]
        # A flag must not come back without the connection that it guards.
        spoiled = {name.owner for name, _ in changed if name in self.faults}
        values, self._roles = {}, {}
        for name, watch in changed:
            members = watch.owner.members()
            if name.owner in spoiled:
                self._roles[name] = UNSAVED
            elif name.name in members:
                self._roles[name], values[name] = STATE, members[name.name]
            else:
                self._roles[name] = DELETED
        # An unchanged global that the root holds is to be one object with it again, if still equal.
        for watch, key in held:
            name = ProgramName(watch.owner.key, key)
            if (
                name not in self._roles
                and name not in self.faults
                and not self._baseline.is_excluded(watch, key)
            ):
                self._roles[name] = watch.fingerprints[key].digest.hex()
                values[name] = watch.owner.members()[key]
        return values

    def recorded_in(self, encoded: codec.Encoded) -> codec.Encoded:
        if encoded.problems or not self._roles:
            return encoded
        needs = encoded.program.needs
        # So that a load follows `renames=` for these classes, and sends them to an actor.
        classes = {name.owner for name in self._roles if ":" in name.owner}
        needs["names"] = sorted(
            {*needs["names"], *(key for key in classes if "@" not in key and "<" not in key)}
        )
        program = {"needs": needs, "names": [[*name, role] for name, role in self._roles.items()]}
        notices = [
            _unsaved(name, why)
            for name, why in self.faults.items()
            if self._roles.get(name) == UNSAVED
        ]
        notices += [
            notice(name, f"is saved in part: {why}") for name, why in encoded.program.losses.items()
        ]
        return replace(
            encoded, header=encoded.header | {"program": program}, notices=encoded.notices + notices
        )


def _references(watch: Watch, name: str) -> int:
    members = watch.owner.members()
    return sys.getrefcount(members[name]) if name in members else 0


def notice(name: ProgramName, reason: str) -> Notice:
    return Notice(f"{PROGRAM_STEP}[{str(name)!r}]", "", reason, PROGRAM_STATE)


def _unsaved(name: ProgramName, why: str) -> Notice:
    kind = why.partition(": ")[0]
    return notice(
        name,
        f"has changed and holds a {kind} that cannot be saved there, so no state of "
        f"{name.owner.partition('@')[0]} is saved. Move it into the saved object, or call "
        f"snapshot.exclude_state({str(name)!r}) if the program recreates it",
    )
