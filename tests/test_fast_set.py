"""Which tests `make test-fast` runs, and what becomes of one that starts Ray."""

import subprocess
import sys

import pytest

from tests.fast_set import STARTED_RAY
from tests.processes import environment

SAMPLES = """
import subprocess, sys
import pytest

START = "import ray; ray.init('local', num_cpus=0, object_store_memory=80 << 20)"

@pytest.fixture
def cluster():
    pass

@pytest.fixture(scope="module")
def script():
    subprocess.run([sys.executable, "-c", START])

def test_plain():
    import ray

def test_with_the_fixture(cluster):
    pass

@pytest.mark.slow
def test_with_the_mark():
    pass

def test_in_this_process():
    exec(START)

def test_in_a_script(script):
    pass
"""


@pytest.mark.slow
def test_marked_tests_are_left_out_and_others_may_not_start_ray(tmp_path):
    (tmp_path / "test_samples.py").write_text(SAMPLES)
    options = ["-p", "tests.fast_set", "-o", "markers=slow", "-m", "not slow", "-vv"]
    printed = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env=environment(),
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    assert "1 failed, 1 passed, 2 deselected" in printed
    assert f"FAILED test_samples.py::test_in_this_process - Failed: {STARTED_RAY}" in printed
    assert f"ERROR test_samples.py::test_in_a_script - Failed: {STARTED_RAY}" in printed
