"""A `SnapshotInfo` as one line, and as HTML for a notebook. Users' text stays text."""

import html
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from snapshot.core import amounts
from snapshot.core.log import visible
from snapshot.errors import ROOT

if TYPE_CHECKING:
    from snapshot.pipeline.info import SnapshotInfo

ROWS = 10
_PAIRS = 12
_CHARACTERS = 400
_CELL = 'style="text-align: left"'


def info_as_text(info: "SnapshotInfo") -> str:
    words = [
        f"id {info.id}",
        "" if info.step is None else f"step {info.step}",
        "abandoned" * info.abandoned,
        f"{created(info)} UTC",
        f"{amounts.size(info.total_bytes)} ({amounts.size(info.written_bytes)} written)",
        amounts.counted(len(info.actors), "actor") if info.actors else "",
        amounts.counted(count, "warning") if (count := len(warnings_of(info))) else "",
        pairs(info.metadata),
    ]
    return visible(f"<SnapshotInfo {', '.join(filter(None, words))}>")


def info_as_html(info: "SnapshotInfo") -> str:
    facts = {
        "created": f"{created(info)} UTC",
        "size": f"{amounts.size(info.total_bytes)}, {amounts.size(info.written_bytes)} written",
        "save took": "" if info.seconds is None else f"{info.seconds:.3g} s",
        "metadata": pairs(info.metadata),
        "config": pairs(info.config or {}),
        "forked from": f"{info.parent.path}, step {info.parent.step}" if info.parent else "",
    }
    actors = [
        (each.path or ROOT, each.class_name, amounts.size(each.total_bytes), each.guarantee)
        for each in info.actors
    ]
    step = "" if info.step is None else f", step {info.step}"
    return block(
        f"Snapshot {info.id}{step}{' (abandoned)' * info.abandoned}",
        table((), [row for row in facts.items() if row[1]]),
        table(("warning",), [(each,) for each in warnings_of(info)]),
        table(("actor", "class", "size", "guarantee"), actors),
    )


def created(info: "SnapshotInfo") -> str:
    return f"{info.created:%Y-%m-%d %H:%M:%S}"


def warnings_of(info: "SnapshotInfo") -> list[str]:
    noticed = set(info.warnings)
    losses = (f"{each.path or ROOT}: {each.reason}" for each in info.losses if each not in noticed)
    return [*losses, *map(str, info.warnings)]


def pairs(mapping: Mapping[str, Any]) -> str:
    words = [
        f"{key}={value:.6g}" if type(value) is float else f"{key}={reprlib.repr(value)}"
        for key, value in list(mapping.items())[:_PAIRS]
    ]
    more = f" and {len(mapping) - _PAIRS:,} more" if len(mapping) > _PAIRS else ""
    return " ".join(words) + more


def block(title: str, *parts: str) -> str:
    """The classes keep a notebook from reading `$...$` as a formula."""
    body = f"<strong>{escaped(title)}</strong>{''.join(parts)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Of the first rows. Nothing if there are none."""
    if not rows:
        return ""
    head = f"<thead>{_row('th', headings)}</thead>" if headings else ""
    body = "".join(_row("td", row) for row in rows[:ROWS])
    body += _row("td", [f"... {len(rows) - ROWS:,} more"]) if len(rows) > ROWS else ""
    return f"<table>{head}<tbody>{body}</tbody></table>"


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag} {_CELL}>{escaped(each)}</{tag}>' for each in cells)}</tr>"


def escaped(text: str) -> str:
    return html.escape(visible(text[:_CHARACTERS]) + "..." * (len(text) > _CHARACTERS))
