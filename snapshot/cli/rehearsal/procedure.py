"""Which runs a rehearsal makes, and what it concludes if one goes wrong."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from snapshot.cli.rehearsal.incidental import IncidentalValues
from snapshot.cli.rehearsal.judging import judge
from snapshot.cli.rehearsal.outcome import Finding, RehearsalOutcome
from snapshot.cli.rehearsal.processes import exiting_on_signals
from snapshot.cli.rehearsal.runs import CommandRunner, FinishedRun
from snapshot.core.amounts import counted
from snapshot.core.location import split_url
from snapshot.core.rehearsal_folder import Deed, RunPlan
from snapshot.errors import Problem
from snapshot.pipeline.info import SnapshotInfo

DEFAULT_AT = 2
_MAY_BE_HASHING = (Finding.RESUME_DIFFERS, Finding.NOT_DETERMINISTIC, Finding.RESUME_FAILED)


class _CutShort(Exception):
    """A run went so wrong that there are no final states to compare."""

    def __init__(
        self, finding: Finding, message: str, run: FinishedRun, error: str | None = None
    ) -> None:
        self.outcome = RehearsalOutcome(finding, message, error, run.output)


@contextmanager
def rehearse(
    command: Sequence[str], at: int | None, steps: int | None, announce: Callable[[str], None]
) -> Iterator[RehearsalOutcome]:
    """The outcome reads values from the scratch stores, which last as long as the block."""
    with (
        exiting_on_signals(),
        tempfile.TemporaryDirectory(prefix="snapshot-rehearsal-") as root,
    ):
        plan = RunPlan(at or DEFAULT_AT, steps)
        runner = CommandRunner(command, Path(root).resolve(), plan, announce)
        incidental = IncidentalValues()
        unbroken = _with_its_sources(runner)
        outcome = _attempt(runner, unbroken, at, incidental)
        is_seed_fixed = os.environ.get("PYTHONHASHSEED", "").isdecimal()
        if outcome.finding in _MAY_BE_HASHING and not is_seed_fixed:
            runner.variables["PYTHONHASHSEED"] = "0"
            if _attempt(runner, runner.unbroken(), at, incidental).finding is Finding.EQUAL:
                outcome.finding = Finding.HASH_SEED
                outcome.message = (
                    "The program depends on hash() or on the order of a set, which differ in each "
                    "process. With PYTHONHASHSEED=0 the resume is exact: set that for the real run."
                )
        outcome.notes += _notes_on_sources(runner, unbroken)
        outcome.stores = list(unbroken.snapshots())
        outcome.warnings = list(dict.fromkeys([*_warnings(unbroken), *outcome.warnings]))
        yield outcome


def _with_its_sources(runner: CommandRunner) -> FinishedRun:
    """An unbroken run. Only a run shows which stores the script reads without saving there."""
    while True:
        run = runner.unbroken()
        sources = [place for place in _wanted(run) if os.path.exists(run.folder.original(place))]
        if not set(sources) - set(runner.plan.sources):
            return run
        runner.plan = replace(runner.plan, sources=[*runner.plan.sources, *sources])


def _wanted(run: FinishedRun) -> list[str]:
    """The places in which the script looked for another run's snapshots."""
    places = run.folder.places
    if run.status:  # It may not have got as far as a save, so the error must name the place.
        looked = {each for each in places[Deed.MISSED] if each in "\n".join(run.output)}
    else:
        looked = places[Deed.MISSED] | places[Deed.LISTED] if places[Deed.SAVED] else set()
    return sorted(looked - places[Deed.SAVED] - places[Deed.LOOPED])


def _notes_on_sources(runner: CommandRunner, run: FinishedRun) -> list[str]:
    name = run.folder.original
    remote = [name(place) for place in _wanted(run) if split_url(name(place))[0]]
    return [
        *(f"{name(place)} was read as it is, and not written" for place in runner.plan.sources),
        *(f"{url} seemed empty, as no bucket is contacted: use a local copy" for url in remote),
    ]


def _attempt(
    runner: CommandRunner, unbroken: FinishedRun, at: int | None, incidental: IncidentalValues
) -> RehearsalOutcome:
    kill = resumed = None
    try:
        kill = _kill_point(_checked(unbroken), at)
        resumed = _kill_and_resume(runner, kill)
        outcome = judge(unbroken, resumed, kill, lambda: _checked(runner.unbroken()), incidental)
        if outcome.finding is Finding.EQUAL:
            _check_last_steps(unbroken, resumed)
    except _CutShort as cut:
        outcome = cut.outcome
    outcome.at, outcome.warnings = kill, _warnings(resumed) if resumed else []
    return outcome


def _checked(run: FinishedRun) -> FinishedRun:
    if run.status:
        _check_loads(run)
        message = f"the command {run.ending}, before any kill"
        raise _CutShort(Finding.NOT_REHEARSED, message, run)
    return run


def _check_loads(run: FinishedRun) -> None:
    for entry in run.noted(Deed.LOAD_FAILED):
        store = run.folder.original(entry.place)
        error = entry.error.replace(entry.place, store)
        raise _CutShort(Finding.LOAD_FAILED, f"A snapshot of {store} does not load.", run, error)


def _kill_point(unbroken: FinishedRun, at: int | None) -> int:
    saves = unbroken.folder.saves
    kill = at or (DEFAULT_AT if saves > DEFAULT_AT else 1)
    if not unbroken.folder.places[Deed.SAVED]:
        message = "the command never saved to a snapshot.Store"
    elif saves < kill:
        message = f"the command saved {counted(saves, 'time')}, too few for --at {kill}"
    elif saves == kill and unbroken.status is None:
        message = f"--steps leaves nothing to run after save {kill}"
    else:
        return kill
    raise _CutShort(Finding.NOT_REHEARSED, message, unbroken)


def _kill_and_resume(runner: CommandRunner, at: int) -> FinishedRun:
    killed, resumed = runner.broken(at)
    if resumed is None:
        message = f"the command did not get to save {at} when it was run again"
        raise _CutShort(Finding.NOT_REHEARSED, message, _checked(killed))
    store = killed.noted(Deed.HALTED)[0].place
    deeds = (entry.deed for entry in resumed.entries if entry.place == store)
    has_loaded = next((d for d in deeds if d in (Deed.LOADED, Deed.SAVED)), None) is Deed.LOADED
    if resumed.status or not has_loaded:
        _check_loads(resumed)
    if resumed.status:
        error = resumed.output[-1] if resumed.output else None
        raise _CutShort(Finding.RESUME_FAILED, f"The resume {resumed.ending}.", resumed, error)
    if not has_loaded:
        message = (
            f"The resume did not load from {resumed.folder.original(store)}, and started afresh. "
            "The store needs the same path in each run, and the script must ask the store for "
            "its snapshots, as load_or does: a test of the folder sees the real one."
        )
        raise _CutShort(Finding.STARTED_AFRESH, message, resumed)
    return resumed


def _check_last_steps(unbroken: FinishedRun, resumed: FinishedRun) -> None:
    """A state that does not hold the step's number may be equal at another step."""
    ends = [run.snapshots() for run in (unbroken, resumed)]
    for store in sorted(map(unbroken.folder.original, unbroken.folder.main_stores)):
        with suppress(KeyError):
            wanted, got = (each[store].step for each in ends)
            if wanted != got:
                message = f"The resume is wrong: it ends at step {got} of {store}, not {wanted}."
                raise _CutShort(Finding.RESUME_DIFFERS, message, resumed)


def _warnings(run: FinishedRun) -> list[Problem]:
    infos = map(SnapshotInfo.of, run.snapshots().values())
    return [each for info in infos for each in (*info.losses, *info.warnings)]
