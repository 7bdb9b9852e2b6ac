"""Everything that the commands print goes through here, so that text stays text."""

import json
import math
import os
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any, TypeAlias

from snapshot.core.log import visible

Cell: TypeAlias = Sequence[tuple[str, str]]
"""Pieces of text, each with a style of rich's. No text is ever read as markup."""

_GAP = 2
_WIDEST_COLUMN = 48
"""A longer cell pushes the rest of its own row to the right, and leaves the other rows alone."""


def cell(text: object, style: str = "") -> Cell:
    return [(str(text), style)]


def complain(message: str) -> None:
    print(f"snapshot: {visible(message)}", file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2 if sys.stdout.isatty() else None, allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # "NaN", "Infinity" or "-Infinity", as a string
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    return value.isoformat() if isinstance(value, datetime) else repr(value)


def print_line(text: str = "", style: str = "") -> None:
    print_rows([[cell(text, style)]])


def print_rows(rows: Iterable[Sequence[Cell]], right: Container[int] = ()) -> None:
    """Aligned columns, one line a row. Those in `right` are set to the right.

    Not through rich's `LazyTable` and `Console`, which are slow to import and to lay out.
    """
    paint = _painter()
    table = [[[(_printable(t), s) for t, s in each] for each in row] for row in rows]
    lengths = [[sum(_width(text) for text, _ in each) for each in row] for row in table]
    widths: dict[int, int] = {}
    for column, length in (entry for row in lengths for entry in enumerate(row)):
        widths[column] = max(widths.get(column, 0), min(length, _WIDEST_COLUMN))
    pieces = []
    for row, row_lengths in zip(table, lengths, strict=True):
        at = edge = 0
        for column, (each, length) in enumerate(zip(row, row_lengths, strict=True)):
            if length:
                start = edge + (widths[column] - length if column in right else 0)
                gap = max(start - at, _GAP if at else 0)
                pieces += [" " * gap, *(paint(text, style) for text, style in each)]
                at += gap + length
            edge += widths[column] + _GAP if widths[column] else 0
        pieces.append("\n")
    sys.stdout.write("".join(pieces))


def _painter() -> Callable[[str, str], str]:
    colours = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    if os.environ.get("NO_COLOR") or not (colours or os.environ.get("FORCE_COLOR")):
        return lambda text, style: text
    from rich.style import Style

    return lambda text, style: Style.parse(style).render(text)


def _width(text: str) -> int:
    if text.strip(" ├└│─").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def can_draw() -> bool:
    return (sys.stdout.encoding or "").lower().startswith("utf")


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "ascii"
    return visible(text).encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on stderr, if that is a terminal. Gives a function to tell of more bytes done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns: list[Any] = [bars.TextColumn(label), bars.BarColumn(), bars.TimeElapsedColumn()]
    if total is not None:
        columns[2:] = [bars.DownloadColumn(binary_units=True), bars.TimeRemainingColumn()]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)
