"""A difference between two snapshots, as a row of text and as JSON."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from snapshot import inspection
from snapshot.cli import scalars, values
from snapshot.cli.comparison import Change
from snapshot.cli.output import Cell, cell
from snapshot.core import amounts
from snapshot.errors import ROOT

if TYPE_CHECKING:
    from snapshot.cli.distance import Distance

MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}


def row(change: Change) -> list[Cell]:
    mark, style = MARKS[change.verb]
    where = [(f"{mark} ", style), (str(change.trail) or ROOT, "")]
    sides = [side for side in (change.old, change.new) if side is not None]
    if change.summary:
        return [where, cell(change.summary)]
    if change.distance is not None:
        old, new = map(scalars.text_of, sides)
        how = _by_how_much(change.distance) if old == new else f"{old} -> {new}"
        layout = sides[0].contents
        assert isinstance(layout, inspection.Layout)
        return [where, cell(f"{values.layout(layout)}: {how}")]
    typed = len({side.type_name for side in sides}) > 1 or len(sides) == 1
    texts = [_side(side, typed) for side in sides]
    if len(texts) == 2 and texts[0] == texts[1]:
        return [where, cell(f"{texts[0]}: its contents differ")]
    return [where, cell(" -> ".join(texts))]


def _side(value: inspection.Description, typed: bool) -> str:
    summary = values.summary(value)
    if isinstance(value.contents, inspection.Large):
        return f"{value.type_name} of {amounts.size(value.contents.nbytes)}"
    return f"{value.type_name} {summary}".strip() if typed or not summary else summary


def _by_how_much(distance: "Distance") -> str:
    text = f"{distance.differing:,} of {distance.elements:,} differ"
    if distance.max_abs is not None:
        text += f", max {distance.max_abs:.3g}"
    if distance.relative is not None:
        text += f", relative {distance.relative:.3g}"
    return text


def as_json(change: Change) -> dict[str, object]:
    sides = {"old": change.old, "new": change.new}
    return {
        "path": str(change.trail),
        "change": change.verb,
        **{key: side and values.facts(side) for key, side in sides.items()},
        **(asdict(change.distance) if change.distance else {}),
        **({"summary": change.summary} if change.summary else {}),
    }
