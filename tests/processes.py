"""Runs programs in new interpreters, as a resumed run would be."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
NO_ADVICE = "-Werror::snapshot.errors.SnapshotAdvice"
"""An option of Python, for programs that must raise no false alarm."""


def environment(**more):
    """This process's environment, with the checkout importable."""
    paths = [str(CHECKOUT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **more}


def run_script(folder, source, *args, name="main.py", status=0, timeout=240):
    """Write `source` into `folder`, run it there as the main script and return what it printed."""
    script = Path(folder) / name
    script.write_text(textwrap.dedent(source))
    done = subprocess.run(
        [sys.executable, str(script), *map(str, args)],
        cwd=folder,
        env=environment(),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout
