"""The example learns, across a kill."""

import re
import subprocess
import sys

import pytest

from tests.processes import CHECKOUT, NO_ADVICE, environment


@pytest.mark.large
def test_apex_is_killed_resumes_where_it_was_saved_and_learns(no_cluster, tmp_path):
    command = [sys.executable, NO_ADVICE, "-m", "examples.apex", "--store", tmp_path]
    command += ["--every-seconds", "1", "--updates", "4000", "--workers", "1"]
    options = {"cwd": CHECKOUT, "env": environment(), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as first:
        try:
            saves = (line for line in first.stdout if re.match("snapshot .* updates [1-9]", line))
            next(saves), next(saves)
        finally:
            first.kill()

    output = subprocess.run(command, **options, timeout=280, check=True).stdout
    start = re.search(r"starting at updates (\d+) rows (\d+) .* buffer (\d+)", output)
    updates, counted_by_the_board, in_the_buffer = map(int, start.groups())
    assert updates > 0
    assert counted_by_the_board == in_the_buffer
    # Solving it takes too long for a test. A random policy scores about 22.
    assert max(map(float, re.findall(r"score ([\d.]+)", output))) > 100
