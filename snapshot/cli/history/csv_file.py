"""Writes a history as CSV, in which no text from a snapshot can become a formula."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from snapshot.cli.history.series import Group
from snapshot.pipeline.history import STEP

_FORMULA_STARTS = ("=", "+", "-", "@")
_DECIMAL_BITS = 14_000
"""Python refuses to spell a longer integer in decimal."""


def text_of(steps: Sequence[int], groups: Sequence[Group]) -> str:
    columns = {STEP: steps} | {name: cells for g in groups for name, cells in g.series.items()}
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_field, columns))
    writer.writerows(map(_field, row) for row in zip(*columns.values(), strict=True))
    return text.getvalue()


def spelled(value: Any) -> Any:
    """Bytes and the longest integers as text, also within lists and dicts."""
    if isinstance(value, list):
        return list(map(spelled, value))
    if isinstance(value, dict):
        return {key: spelled(item) for key, item in value.items()}
    if isinstance(value, int) and value.bit_length() > _DECIMAL_BITS:
        return hex(value)
    return repr(value) if isinstance(value, bytes) else value


def _field(value: Any) -> Any:
    """A spreadsheet takes what follows an apostrophe as text."""
    value = spelled(value)
    if not isinstance(value, str):
        return value
    is_risky = value.lstrip().startswith(_FORMULA_STARTS) or not value[:1].isprintable()
    return f"'{value}" if is_risky else value
