"""Runs the benchmarks one after the other, each in a process of its own."""

import argparse
import subprocess
import sys

from benchmarks.checkpoints import ROWS

MODULES = (
    "select_one",
    "small_objects",
    "data_frames",
    "shared_table",
    "actors",
    "rollback",
    "preload",
    "redundancy",
    "copy_state",
    "program_state",
    "replay",
    "policy_map",
    "many_snapshots",
    "command_line",
    "history",
    "report",
)
COMMANDS = {row: ["benchmarks.checkpoints", row] for row in ROWS} | {
    module: [f"benchmarks.{module}"] for module in MODULES
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(COMMANDS), help=", ".join(COMMANDS))
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in COMMANDS]:
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(COMMANDS)}")
    failed = []
    for name in names:
        print(f"\n$ python -m {' '.join(COMMANDS[name])}", flush=True)
        if subprocess.call([sys.executable, "-m", *COMMANDS[name]]):
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
