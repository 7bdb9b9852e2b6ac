"""
Lets many tests share one run of a script. Each function or actor method of the script whose name
starts with `check_` is a test, and leaves its outcome in a file of the working directory.
"""

import re
import traceback
from contextlib import contextmanager
from pathlib import Path

import ray

PASSED = "passed"


def checks_in(source):
    names = re.findall(r"def check_(\w+)", source)
    assert names and len(set(names)) == len(names)
    return names


def outcome_of(name, folder):
    file = folder / f"check_{name}.outcome"
    return file.read_text() if file.exists() else "The script never ran this check."


def run_here(*checks):
    for check in checks:
        with _recording(check.__name__):
            check()


def run_inside(actor_class, get_handles):
    """Run the checks of a class in each of the actors that `get_handles()` returns."""
    for name in dir(actor_class):
        if name.startswith("check_"):
            with _recording(name):
                ray.get([getattr(handle, name).remote() for handle in get_handles()])


@contextmanager
def _recording(name):
    try:
        yield
        outcome = PASSED
    except Exception:
        outcome = traceback.format_exc()
    Path(f"{name}.outcome").write_text(outcome)
