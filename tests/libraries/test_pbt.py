import os
import signal
import subprocess
import sys

import snapshot
from tests.processes import CHECKOUT, NO_ADVICE, environment


def start(store):
    options = ["--store", str(store), "--iterations", "7", "--members", "2", "--batch-size", "64"]
    return subprocess.Popen(
        [sys.executable, NO_ADVICE, "-m", "examples.pbt", *options],
        cwd=CHECKOUT,
        env=environment(),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(store):
    process = start(store)
    output, _ = process.communicate(timeout=280)
    assert process.returncode == 0
    return [line for line in output.splitlines() if line.startswith(("iter", "member", "digest"))]


def test_a_killed_run_ends_as_an_unbroken_one(no_cluster, tmp_path):
    unbroken = finish(tmp_path / "unbroken")
    assert sum("takes after" in line for line in unbroken) == 2

    with start(tmp_path / "killed") as process:
        next(line for line in process.stdout if line.split()[:2] == ["iteration", "5"])
        os.killpg(process.pid, signal.SIGKILL)
    done = snapshot.Store(tmp_path / "killed").list()[-1].step
    assert 4 <= done < 7

    resumed = finish(tmp_path / "killed")
    assert resumed[0].split()[:2] == ["iteration", str(done + 1)]
    assert resumed == unbroken[-len(resumed) :]
    assert resumed[-1].startswith("digest ")
