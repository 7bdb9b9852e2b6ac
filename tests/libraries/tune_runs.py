"""Runs `tune_script.py`, each time with a cluster of its own."""

import json
import signal
import subprocess
import sys

from tests.processes import CHECKOUT, NO_ADVICE, environment

SCRIPT = CHECKOUT / "tests" / "libraries" / "tune_script.py"
FIRST_RATES = {0.001, 0.1, 0.01, 1e-4}


def run(kind, folder, kill_at="", **options):
    arguments = [kind, str(folder), *(f"{key}={value}" for key, value in options.items())]
    return subprocess.run(
        [sys.executable, NO_ADVICE, str(SCRIPT), *arguments],
        env=environment(KILL_AT=str(kill_at)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        timeout=500,
    )


def finish(kind, folder, **options):
    """Each trial's last settings and weights."""
    done = run(kind, folder, **options)
    assert done.returncode == 0, done.stdout
    assert "SnapshotWarning" not in done.stdout and "SnapshotAdvice" not in done.stdout, done.stdout
    (line,) = (line for line in done.stdout.splitlines() if line.startswith("ends "))
    ends = json.loads(line.removeprefix("ends "))
    assert [end["rate"] for end in ends] == [end["lr"] for end in ends]
    assert bool({end["lr"] for end in ends} - FIRST_RATES) == (options.get("scheduler") != 0)
    assert {end["training_iteration"] for end in ends} == {options.get("steps", 6)}
    return ends


def kill_and_move(kind, folder, kill_at, **options):
    """Gives the experiment's new folder."""
    done = run(kind, folder / "killed", kill_at, **options)
    assert done.returncode == -signal.SIGKILL, done.stdout
    return (folder / "killed").rename(folder / "moved")
