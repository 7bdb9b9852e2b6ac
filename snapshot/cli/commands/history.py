"""`snapshot history`."""

import errno
import os
import re
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import click

from snapshot.cli import formatting, output
from snapshot.cli.arguments import DAMAGED, json_option, whole_store
from snapshot.cli.history import csv_file
from snapshot.cli.history.series import Group, groups_of
from snapshot.cli.output import Cell, cell
from snapshot.core import amounts, location
from snapshot.core.log import visible
from snapshot.pipeline.history import STEP, History
from snapshot.storage import Repository, check_not_of_a_store, open_snapshot

_STDOUT = "-"
_PATH_STEP = re.compile(r"\[.*\]|\*")
_TABLES = (".csv", ".txt")
_COLUMNS_A_PATH = 8


@click.command("history")
@click.argument("name", metavar="STORE")
@click.argument("wanted", metavar="[PATH]...", nargs=-1)
@click.option("--csv", "table", metavar="FILE", help="Write every value there, or with - print it.")
@click.option("--plot", metavar="FILE", help="Draw a chart there: .png, .svg or .pdf.")
@json_option
def command(
    name: str, wanted: tuple[str, ...], table: str | None, plot: str | None, as_json: bool
) -> int:
    """Show the metadata and the value at each PATH, for every snapshot.

    [*] matches every item, as in "population[*].score".
    """
    place = whole_store(name, "history")
    if table == _STDOUT and as_json:
        raise click.UsageError("--csv - and --json cannot both be printed")
    if table and _PATH_STEP.search(table) and not table.lower().endswith(_TABLES):
        raise click.UsageError(
            f"--csv takes a file's name, and {table} looks like a path in the snapshot: put a name "
            "such as scores.csv after --csv, or - to print"
        )
    table_file = None if table in (None, _STDOUT) else _target(table)
    plot_file = None if plot is None else _chart_target(plot)
    if table_file and table_file == plot_file:
        raise click.UsageError("--csv and --plot name the same file")
    history = History.read(place, Repository(place), wanted)
    if not history.steps:
        open_snapshot(place)  # It says why there is nothing.
    groups = groups_of(history)
    if table_file:
        text = csv_file.text_of(history.steps, groups)
        table_file.write_bytes(text.encode(errors="backslashreplace"))
    if plot_file:
        from snapshot.cli.history import chart

        plot_file.write_bytes(chart.image_of(history.steps, groups, _format_of(plot_file)))
    if as_json:
        output.print_json(csv_file.spelled(history.rows()))
    elif table == _STDOUT:
        _print_csv(csv_file.text_of(history.steps, groups))
    elif table or plot:
        count = amounts.counted(len(history.steps), "snapshot")
        files = " and ".join(filter(None, (table, plot)))
        output.print_line(f"Wrote the history of {count} to {files}.")
    else:
        _print_table(history.steps, groups)
    return DAMAGED if history.has_damage else 0


def _target(name: Any) -> Path:
    """Checked before the store is read, which may take a while."""
    target = location.resolve(name)
    if location.split_url(target)[0]:
        raise click.UsageError(f"{name} must be a local path")
    if not os.path.isdir(folder := os.path.dirname(target)):
        raise FileNotFoundError(errno.ENOENT, "No such folder", folder)
    check_not_of_a_store(target)
    return Path(target)


def _chart_target(name: str) -> Path:
    from snapshot.cli.history import chart  # Late, since it imports matplotlib.

    if _format_of(target := _target(name)) not in chart.FORMATS:
        raise click.UsageError(f"the name of a chart must end in one of {', '.join(chart.FORMATS)}")
    return target


def _format_of(target: Path) -> str:
    return target.suffix[1:].lower()


def _print_csv(text: str) -> None:
    if sys.stdout.isatty():
        text = "\n".join(map(visible, text.split("\r\n")))
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))


def _print_table(steps: Sequence[int], groups: Sequence[Group]) -> None:
    columns = {
        name: cells
        for group in groups
        for name, cells in islice(group.series.items(), _COLUMNS_A_PATH)
    }
    rows = [[cell(name, "bold") for name in (STEP, *columns)]]
    for step, *values in zip(steps, *columns.values(), strict=True):
        rows.append([cell(step, "cyan"), *map(_cell, values)])
    has_text = [any(isinstance(each, str | bytes) for each in cells) for cells in columns.values()]
    output.print_rows(rows, right={n for n, text in enumerate([False, *has_text]) if not text})
    for group in groups:
        if (count := len(group.series)) > _COLUMNS_A_PATH:
            output.print_line(
                f"{group.title}: the first {_COLUMNS_A_PATH} of {count:,} columns; --csv has all.",
                "dim",
            )


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return cell(formatting.shortened(value))
    if isinstance(value, float):
        return cell(f"{value:.6g}")
    return cell("" if value is None else formatting.literal(value))
