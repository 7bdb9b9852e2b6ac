"""Runs a script unbroken, and again with a SIGKILL and a resume in a new process."""

import signal
import textwrap

from tests.processes import run_script

PRELUDE = """
import os, signal, sys, warnings
import snapshot
warnings.simplefilter("error", snapshot.SnapshotWarning)
warnings.simplefilter("error", snapshot.SnapshotAdvice)
store = snapshot.Store(sys.argv[1])
EDITED = "edited" in sys.argv

def maybe_die(step):
    if f"die-at-{step}" in sys.argv:
        os.kill(os.getpid(), signal.SIGKILL)
"""

CLUSTER = """
import ray
ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
"""


def run(folder, source, *args, store="store", status=0):
    """The script's last line."""
    printed = run_script(folder, PRELUDE + textwrap.dedent(source), store, *args, status=status)
    return "".join(printed.splitlines()[-1:])


def killed(folder, source, step):
    run(folder, source, f"die-at-{step}", status=-signal.SIGKILL)


def resumes_exactly(folder, source, step=5):
    """Returns what both runs printed."""
    unbroken = run(folder, source, store="unbroken")
    killed(folder, source, step)
    assert run(folder, source) == unbroken
    return unbroken
