"""Runs POET twice. Kills the second run, resumes it, kills a solver, and compares the digests."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m examples.poet.demo",
        description=__doc__,
        epilog="Other options are passed on to examples.poet.",
        allow_abbrev=False,
    )
    parser.add_argument("--iterations", type=int, default=40, help="default: 40")
    parser.add_argument("--kill-after", type=int, nargs="+", default=[23], help="default: 23")
    parser.add_argument("--store", type=Path, help="a new folder in which to keep the killed run")
    chosen, others = parser.parse_known_args()
    kills = sorted(set(chosen.kill_after))
    if not 0 < kills[0] <= kills[-1] < chosen.iterations:
        parser.error(f"--kill-after must be above 0 and below --iterations {chosen.iterations}")
    if chosen.store and chosen.store.exists():
        parser.error(f"--store {chosen.store} exists already; name a new folder")
    options = ["--iterations", str(chosen.iterations), *others]

    with tempfile.TemporaryDirectory(prefix="poet-demo-") as scratch:
        store = chosen.store or Path(scratch, "killed")
        try:
            print("== An unbroken run")
            unbroken = run_poet(Path(scratch, "unbroken"), options)[-1]
            for iteration in kills:
                print(
                    f"\n== The same run on a new cluster, to be killed after iteration {iteration}"
                )
                run_poet(store, options, kill_after=iteration)
            print("\n== The same command again, on a new cluster, where a solver will be killed")
            resumed = run_poet(store, options, kill_solver=True)[-1]
        except subprocess.CalledProcessError as error:
            parser.exit(1, f"examples.poet ended with exit status {error.returncode}\n")
    return compare(unbroken, resumed)


def compare(unbroken: str, resumed: str) -> int:
    """Print the verdict, and return the exit status that goes with it."""
    print(f"\nunbroken  {unbroken}\nresumed   {resumed}")
    print("The digests are equal." if unbroken == resumed else "THE DIGESTS DIFFER.")
    return int(unbroken != resumed)


def run_poet(
    store: Path, options: Sequence[str], kill_after: int | None = None, kill_solver: bool = False
) -> list[str]:
    """Run the example on a cluster of its own. Shows what it prints, and returns the lines."""
    command = [sys.executable, "-m", "examples.poet", "--store", str(store.absolute()), *options]
    lines = []
    with subprocess.Popen(
        command,
        cwd=_CHECKOUT,
        env={**os.environ, "RAY_ADDRESS": "local"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
                lines.append(line.rstrip())
                if line.split()[:2] == ["iteration", str(kill_after)]:
                    process.kill()
                    print("SIGKILL", flush=True)
                    return lines
                if kill_solver and line.startswith("iteration"):
                    kill_solver = not _kill_a_solver(process.pid)
            process.wait()
        finally:
            _end_session(process.pid)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return lines


def _kill_a_solver(session: int) -> bool:
    """The newest, which is not about to retire. The run goes on without a restart."""
    for pid in sorted(_living_members(session), reverse=True):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"ray::Solver"):
                os.kill(pid, signal.SIGKILL)
                print("SIGKILL of one solver", flush=True)
                return True
    return False


def _end_session(session: int) -> None:
    """Kill what is left of one run's cluster, and nothing else."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(session, signal.SIGKILL)
    # Ray gives its workers process groups of their own, but they stay in the session. Where
    # there is no /proc to find them in, they exit by themselves on losing their raylet.
    deadline = time.monotonic() + 30
    while (members := _living_members(session)) and time.monotonic() < deadline:
        for pid in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.1)


def _living_members(session: int) -> list[int]:
    members = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _parent, _group, its_session = stat.read_bytes().rpartition(b")")[2].split()[:4]
            if int(its_session) == session and state != b"Z":
                members.append(int(stat.parent.name))
    return members


if __name__ == "__main__":
    sys.exit(main())
