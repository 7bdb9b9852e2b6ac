"""Tells a wrong resume from a program that is not deterministic, by what their snapshots hold."""

from collections.abc import Callable, Iterable

from snapshot.cli.rehearsal.differences import RunDifference, between
from snapshot.cli.rehearsal.incidental import IncidentalValues, is_named_as_a_clock
from snapshot.cli.rehearsal.outcome import Finding, RehearsalOutcome
from snapshot.cli.rehearsal.runs import FinishedRun
from snapshot.core.program_names import PROGRAM_STEP

_Key = tuple[str, ...]


def judge(
    unbroken: FinishedRun,
    resumed: FinishedRun,
    at: int,
    run_again: Callable[[], FinishedRun],
    incidental: IncidentalValues,
) -> RehearsalOutcome:
    """`run_again` makes a second unbroken run, and is called only if the final states differ."""
    final, at_kill = unbroken.snapshots(), unbroken.snapshots(at)
    early = between(at_kill, resumed.snapshots(at))  # Up to the kill, both runs are unbroken.
    # Most processes have a generator that nobody seeds. If it matters, the state shows it.
    unseeded = {each.steps for each in early if each.is_generator}
    outcome = RehearsalOutcome(Finding.EQUAL, "The resumed run ends in the same state.")

    def of_state(found: Iterable[RunDifference]) -> list[RunDifference]:
        return [each for each in found if not each.is_setting and each.steps not in unseeded]

    found = between(final, resumed.snapshots())
    outcome.ignored = [each for each in found if each.is_setting]
    unstable = _Region(of_state(early))
    left = of_state(found)
    if any(each not in unstable or each not in incidental for each in left):
        again = of_state(between(final, run_again().snapshots()))
        unstable = _Region([*of_state(early), *again])
        outcome.varying = [each for each in again if each not in incidental]
    listed = _Region(outcome.varying)
    for each in left:
        if each not in unstable:
            outcome.changes.append(each)
        elif each in incidental:
            outcome.ignored.append(each)
        elif each not in listed:
            outcome.varying.append(each)

    progress = between(at_kill, final)
    if outcome.varying:
        outcome.finding = Finding.NOT_DETERMINISTIC
        outcome.message = (
            "The program is not deterministic: two unbroken runs differ, so no resume can be "
            "shown to be exact."
        )
    elif outcome.changes:
        outcome.finding = Finding.RESUME_DIFFERS
        outcome.message = "The resume is wrong: it differs where two unbroken runs agree."
    elif outcome.ignored:
        outcome.message = "The resumed run ends in the same state, but for the ignored values."
    if outcome.varying or any(not each.is_setting for each in outcome.ignored):
        outcome.notes += [
            f"{each.change.trail} is drawn from, and differs from run to run: seed it"
            for each in progress
            if each.steps in unseeded
        ]
    if at == unbroken.folder.saves:
        outcome.notes.append("the kill came after the last save, so this shows only that it loads")
    elif all(each.is_generator or each.key[1:2] == (PROGRAM_STEP,) for each in progress):
        outcome.notes.append(
            f"the saved object never changed between save {at} and the last, so equal states "
            "prove little: does the loop work on another object than the one it saves?"
        )
    return outcome


class _Region:
    """The paths of some differences, with all that is under them or leads to them."""

    def __init__(self, differences: list[RunDifference]) -> None:
        self._keys = {each.key for each in differences}
        self._above = {start for key in self._keys for start in _starts(key)}
        self._clocks = {_unnumbered(each.key) for each in differences if is_named_as_a_clock(each)}

    def __contains__(self, difference: RunDifference) -> bool:
        key = difference.key
        return (
            key in self._above
            or not self._keys.isdisjoint(_starts(key))
            or _unnumbered(key) in self._clocks  # Two entries of a log of times may well agree.
        )


def _starts(key: _Key) -> list[_Key]:
    return [key[:length] for length in range(1, len(key) + 1)]


def _unnumbered(key: _Key) -> _Key:
    """Without the number of the entry. A later number is that of a field, and stays."""
    numbers = [at for at, step in enumerate(key) if step[1:-1].isdecimal()]
    return (*key[: numbers[0]], "[]", *key[numbers[0] + 1 :]) if numbers else key
