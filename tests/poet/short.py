"""Short runs of the example."""

import subprocess
import sys

from tests.processes import CHECKOUT, NO_ADVICE, environment

# Pairs join, transfer and retire within a few cheap iterations.
SHORT = {
    "seed": 3,
    "episode_steps": 40,
    "samples": 8,
    "trials": 2,
    "capacity": 2,
    "mutate_every": 3,
    "transfer_every": 2,
    "max_children": 4,
    "reproduce_at": -500.0,
    "too_hard": -500.0,
}


def options(**chosen):
    return [f"--{name.replace('_', '-')}={value}" for name, value in chosen.items()]


def command(module, *arguments, status=0, **variables):
    done = subprocess.run(
        [sys.executable, NO_ADVICE, "-m", module, *map(str, arguments)],
        cwd=CHECKOUT,
        env=environment(RAY_ADDRESS="local", TESTS_AS_A_USER="1", **variables),
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
