"""The round-trip tests that come with CPython, through the codec."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.processes import run_script

DIFFERENT_ON_PURPOSE = {
    # Pickle turns a weak proxy into a copy of its target. Here it is a proxy again.
    "test_newobj_proxies": "weakref.ProxyType",
    # The test allows pickle a RuntimeError. Here that comes as a refusal with a path.
    "test_evil_class_mutating_dict": "dictionary changed size during iteration",
}


def folder_of_cpythons_tests():
    """conda-forge's and Debian's builds leave them out, so any Python of this version will do."""
    version = "{}.{}".format(*sys.version_info)
    names = (f"python{version}", "python3")
    pythons = [sys.executable, *(Path(f) / n for f in os.get_exec_path() for n in names)]
    question = "import sysconfig as s; print(s.get_python_version(), s.get_path('stdlib'))"
    for python in filter(os.path.exists, pythons):
        answer = subprocess.run([python, "-I", "-c", question], capture_output=True, text=True)
        found, _, library = answer.stdout.strip().partition(" ")
        if found == version and (Path(library) / "test" / "pickletester.py").exists():
            return Path(library) / "test"
    raise AssertionError(
        f"no Python {version} on PATH has test.pickletester: add one that was built from source, "
        f"as pyenv's is, or install Debian's libpython{version}-testsuite"
    )


def test_cpythons_round_trips(tmp_path):
    script = "import sys, tests.libraries.pickletester_run as run; run.main(sys.argv[1])"
    outcomes = json.loads(run_script(tmp_path, script, folder_of_cpythons_tests()))
    assert len(outcomes) > 80
    for name, failure in outcomes.items():
        assert not failure or DIFFERENT_ON_PURPOSE.get(name, name + " passes") in failure, failure
