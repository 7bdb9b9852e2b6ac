"""Prints the tables of the last `benchmarks.checkpoints` runs, and draws their chart."""

import argparse
from pathlib import Path
from typing import Any

import matplotlib.figure

from benchmarks.results import FOLDER, Result, Role, milliseconds

CHARTED = ("arrays", "policies", "cold", "changed", "members", "pause")
_COLOURS = {Role.OURS: "#1f6fb2", Role.PEER: "#b4b4b4", Role.LIMIT: "#e0a030"}
_CUT_AT = 4
"""A bar ends at this many times the best peer's, or one slow peer would flatten the rest."""


def draw(results: list[Result], path: Path) -> None:
    rows = [results[at : at + 2] for at in range(0, len(results), 2)]
    heights = [max(len(result.figures) for result in row) + 1 for row in rows]
    figure = matplotlib.figure.Figure((10, 0.25 * sum(heights) + 0.5), layout="constrained")
    grid = figure.add_gridspec(len(rows), 2, height_ratios=heights)
    for number, result in enumerate(results):
        _draw_bars(figure.add_subplot(grid[number]), result)
    figure.supxlabel("Median milliseconds; shorter is better. Lines show the range.", size=9)
    figure.savefig(path, dpi=90)


def _draw_bars(axes: Any, result: Result) -> None:
    ranked = result.ranked()
    best_peer = next(each.timing.median for each in ranked if each.role is Role.PEER)
    end = min(max(each.timing.slowest for each in ranked), _CUT_AT * best_peer)
    for row, each in enumerate(ranked):
        timing = each.timing
        axes.barh(row, min(timing.median, end), color=_COLOURS[each.role])
        axes.hlines(row, min(timing.fastest, end), min(timing.slowest, end), "black", lw=0.7)
        label = milliseconds(timing.median) + (" (cut)" if timing.median > end else "")
        axes.text(min(timing.slowest, end) + end / 80, row, label, va="center", size=8)
    axes.set_yticks(range(len(ranked)), [each.name for each in ranked], size=8)
    axes.set(xticks=[], xlim=(0, 1.25 * end), ylim=(len(ranked) - 0.4, -0.6))
    axes.set_title(result.title, loc="left", size=10)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("--chart", type=Path, default=FOLDER / "performance.png")
    chart = parser.parse_args().chart
    results = {path.stem: Result.read(path.stem) for path in sorted(FOLDER.glob("*.json"))}
    if not results:
        parser.error(f"{FOLDER} holds no figures: run `make bench` first")
    for result in results.values():
        print(result.table(), end="\n\n")
    if charted := [results[key] for key in CHARTED if key in results]:
        draw(charted, chart)
        print(f"The chart is {chart}")


if __name__ == "__main__":
    main()
