"""Runs one comparison, prints its table, and keeps its figures under build/bench/."""

import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks.checkpoints import ROWS
from benchmarks.checkpoints.race import Settings


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.checkpoints", description=__doc__)
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("--folder", help="on the disk to measure; by default the temporary folder")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    parser.add_argument("--rounds", type=int, default=9, help="at most")
    parser.add_argument(
        "--seconds", type=float, default=100.0, help="for all rounds, if over three"
    )
    options = parser.parse_args()
    module = importlib.import_module(f"benchmarks.checkpoints.{ROWS[options.row]}")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        settings = Settings(Path(folder).resolve(), options.scale, options.rounds, options.seconds)
        getattr(module, options.row)(settings)


if __name__ == "__main__":
    main()
