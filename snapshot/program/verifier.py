"""Decides for an actor which of its values differ from the code, where it cannot tell itself."""

import sys
from collections.abc import Iterable

from snapshot.core.program_names import ProgramName
from snapshot.program import owners
from snapshot.program.baseline import Baseline, Unverified
from snapshot.program.fingerprint import fingerprint


class Verifier:
    """In the driver, compares what actors are unsure of with the baseline, or else with today."""

    def __init__(self, baseline: Baseline | None) -> None:
        self._baseline = baseline
        self._digests: dict[ProgramName, bytes | None] = {}

    def state_among(self, unverified: Iterable[Unverified]) -> frozenset[Unverified]:
        found = set()
        for each in unverified:
            if each.name not in self._digests:
                self._digests[each.name] = self._digest(each.name)
            own = self._digests[each.name]
            if each.is_state_if_unknown if own is None else own != each.digest:
                found.add(each)
        return frozenset(found)

    def _digest(self, name: ProgramName) -> bytes | None:
        """Empty if the owner is known and had no such name."""
        module = name.owner.partition("@")[0].partition(":")[0]
        key = name.owner if ":" in name.owner else module
        if (
            self._baseline
            and (watch := self._baseline.watches.get(key))
            and not self._baseline.is_excluded(watch, name.name)
        ):
            return watch.digest_of(name.name) or b""
        space = getattr(sys.modules.get(module), "__dict__", {})
        owner = next((each for each in owners.of_module(space) if each.key == key), None)
        if owner is None:
            return None
        members = owner.members()
        return fingerprint(members[name.name]).digest if name.name in members else b""
