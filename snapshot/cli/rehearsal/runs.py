"""Runs the command in scratch stores: unbroken, or killed and resumed."""

import json
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from snapshot.cli.rehearsal.processes import running
from snapshot.core.rehearsal_folder import VARIABLE, Deed, JournalEntry, RehearsalFolder, RunPlan
from snapshot.storage import Repository, StoredSnapshot

_POLL_SECONDS = 0.02
_TAIL_BYTES = 16_000
_TAIL_LINES = 20
_RAY_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""How Ray's job server gives a driver its runtime environment."""


@dataclass(frozen=True)
class FinishedRun:
    """One run of the command, and the stores that it left."""

    folder: RehearsalFolder
    kept: Path
    """Where that folder has been moved to."""
    entries: list[JournalEntry]
    """What this run added to the journal."""
    status: int | None
    """None if the rehearsal ended it."""
    output: list[str]
    """The last lines."""

    @property
    def ending(self) -> str:
        if self.status is not None and self.status < 0:
            return f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def noted(self, deed: Deed) -> list[JournalEntry]:
        return [entry for entry in self.entries if entry.deed is deed]

    def snapshots(self, save: int | None = None) -> dict[str, StoredSnapshot]:
        """The newest of each store, by the store's real name: at the end, or after that save."""
        root = self.folder.stores if save is None else self.folder.copy_at(save)
        found = {}
        for place in sorted(self.folder.places[Deed.SAVED]):
            path = self.kept / root.name / Path(place).relative_to(self.folder.stores)
            with suppress(FileNotFoundError):
                found[self.folder.original(place)] = Repository(path).open()
        return found


class CommandRunner:
    """Gives each run empty stores at the same path, and moves them aside afterwards."""

    def __init__(
        self, command: Sequence[str], root: Path, plan: RunPlan, announce: Callable[[str], None]
    ) -> None:
        self.plan = plan
        self.variables: dict[str, str] = {}
        """Added to the command's environment."""
        self._command, self._root, self._announce = command, root, announce
        self._stage = root / "run"
        self._count = 0

    def unbroken(self) -> FinishedRun:
        run = self._run("unbroken", self.plan, RehearsalFolder(self._stage))
        self._put_aside()
        return run

    def broken(self, at: int) -> tuple[FinishedRun, FinishedRun | None]:
        """The run that is killed after that save and, if it got so far, its resume."""
        folder = RehearsalFolder(self._stage)
        killed = self._run(f"to be killed after save {at}", replace(self.plan, kill=at), folder)
        got_there = killed.status is None and folder.saves >= at
        resumed = self._run("resumed", self.plan, folder) if got_there else None
        self._put_aside()
        return killed, resumed

    @property
    def _kept(self) -> Path:
        return self._root / str(self._count)

    def _put_aside(self) -> None:
        self._stage.rename(self._kept)
        self._count += 1

    def _run(self, title: str, plan: RunPlan, folder: RehearsalFolder) -> FinishedRun:
        settings = "".join(f", with {name}={value}" for name, value in self.variables.items())
        self._announce(f"running the command, {title}{settings}")
        folder.write_plan(plan)
        first = seen = len(folder.entries)
        log = self._root / "output"
        status, halted = None, False
        with running(self._command, self._environment(), log) as process:
            while status is None and not halted:
                with suppress(subprocess.TimeoutExpired):
                    status = process.wait(_POLL_SECONDS)
                folder.catch_up()
                halted = any(entry.deed is Deed.HALTED for entry in folder.entries[seen:])
                seen = len(folder.entries)
        folder.catch_up()
        entries = folder.entries[first:]
        return FinishedRun(folder, self._kept, entries, None if halted else status, _tail(log))

    def _environment(self) -> dict[str, str]:
        added = {VARIABLE: str(self._stage)}
        added[_RAY_JOB] = _ray_job_with(added)
        return {"PYTHONUNBUFFERED": "1", **os.environ, **added, **self.variables}


def _ray_job_with(variables: Mapping[str, str]) -> str:
    """The workers of a cluster that is already running inherit nothing from the driver."""
    job = json.loads(os.environ.get(_RAY_JOB) or "{}")
    runtime = job["runtime_env"] = job.get("runtime_env") or {}
    runtime["env_vars"] = {**runtime.get("env_vars", {}), **variables}
    return json.dumps(job)


def _tail(log: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = file.read().splitlines()[-_TAIL_LINES:]
    return [line.decode(errors="replace").expandtabs() for line in lines]
