"""Runs many cases in one saving process and one resuming process, since imports take seconds.

A module of cases has `CASES`: for each name, a function that builds an object and advances it, and
a function that goes on with it and returns plain data. Its `CHECKS` are functions that
assert something, and run last in the resuming process.
"""

import importlib
import json
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import snapshot
from tests.processes import environment


def run(module, folder, **variables):
    """Asserts that each case resumes exactly, and that each check passes."""
    for role in ("saving", "resuming"):
        done = subprocess.run(
            [sys.executable, "-m", __name__, module, role],
            cwd=folder,
            env=environment(**variables),
            capture_output=True,
            text=True,
            timeout=280,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Exception ignored" not in done.stderr, done.stderr
    results = [json.loads((folder / f"{role}.json").read_text()) for role in ("saving", "resuming")]
    if found := _failures(*results):
        raise AssertionError(found)


def _failures(unbroken, resumed):
    found = []
    for name, result in resumed.items():
        expected = unbroken.get(name, result)
        if error := expected.get("error") or result.get("error"):
            found.append(f"{name}: {error}")
        elif result != expected:
            found.append(f"{name}: {result['value']}\nin place of {expected['value']}")
    return "\n\n".join(found)


def _attempt(work, *args):
    try:
        return {"value": work(*args)}
    except BaseException:
        return {"error": traceback.format_exc()}


def _saving(name, make, go_on):
    obj = make()
    snapshot.save(obj, f"{name}.snapshot")
    return go_on(obj)


def _resuming(name, make, go_on):
    return go_on(snapshot.load(f"{name}.snapshot"))


def _main(module, role):
    warnings.simplefilter("error", snapshot.SnapshotWarning)
    warnings.simplefilter("error", snapshot.SnapshotAdvice)
    cases = importlib.import_module(module)
    work = _saving if role == "saving" else _resuming
    results = {name: _attempt(work, name, *case) for name, case in cases.CASES.items()}
    checks = cases.CHECKS if role == "resuming" else ()
    results |= {check.__name__: _attempt(check) for check in checks}
    Path(f"{role}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    _main(*sys.argv[1:])
