"""`snapshot diff`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from snapshot import inspection
from snapshot.cli import formatting, output, values
from snapshot.cli.arguments import DIFFERENT, json_option, open_named
from snapshot.cli.comparison import Change, compare
from snapshot.cli.output import Cell, cell
from snapshot.errors import ROOT
from snapshot.pipeline.info import SnapshotInfo
from snapshot.storage import naming_newest_whole

if TYPE_CHECKING:
    from snapshot.cli.distance import Distance

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}


@click.command("diff")
@click.argument("old_name", metavar="OLD")
@click.argument("new_name", metavar="NEW")
@click.argument("start", metavar="[PATH]", default="")
@click.option("--path", help="The same as PATH.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=200,
    show_default=True,
    help="Changes to print; 0 for all. JSON has them all.",
)
@json_option
def command(
    old_name: str, new_name: str, start: str, path: str | None, limit: int, as_json: bool
) -> int:
    """Say which paths changed, and by how much.

    PATH limits the comparison to what is under it.
    """
    if start and path:
        raise click.UsageError("give the path once")
    old, new = open_named(old_name), open_named(new_name)
    with naming_newest_whole(old, new), output.progress("comparing", None):
        changes = list(compare(values.root_of(old), values.root_of(new), path or start))
    if as_json:
        sides = {"old": SnapshotInfo.of(old), "new": SnapshotInfo.of(new)}
        output.print_json({**sides, "same": not changes, "changes": [*map(_as_json, changes)]})
    else:
        _print(changes, limit or len(changes))
    return DIFFERENT if changes else 0


def _print(changes: list[Change], limit: int) -> None:
    output.print_rows(_row(change) for change in changes[:limit])
    if len(changes) > limit:
        output.print_line(f"... {len(changes) - limit:,} more: see --limit", "dim")
    counts = {word: sum(change.verb == word for change in changes) for word in reversed(_MARKS)}
    total = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    output.print_line(total or "No differences.", "bold")


def _row(change: Change) -> list[Cell]:
    mark, style = _MARKS[change.verb]
    where = [(f"{mark} ", style), (str(change.trail) or ROOT, "")]
    sides = [side for side in (change.old, change.new) if side is not None]
    if change.distance is not None:
        return [where, cell(f"{values.summary(sides[0])}: {_by_how_much(change.distance)}")]
    typed = len({side.type_name for side in sides}) > 1 or len(sides) == 1
    texts = [_side(side, typed) for side in sides]
    if len(texts) == 2 and texts[0] == texts[1]:
        return [where, cell(f"{texts[0]}: its contents differ")]
    return [where, cell(" -> ".join(texts))]


def _side(value: inspection.Description, typed: bool) -> str:
    summary = values.summary(value)
    if isinstance(value.contents, inspection.Large):
        return f"{value.type_name} of {formatting.size(value.contents.nbytes)}"
    return f"{value.type_name} {summary}".strip() if typed or not summary else summary


def _by_how_much(distance: "Distance") -> str:
    text = f"{distance.differing:,} of {distance.elements:,} differ"
    if distance.max_abs is not None:
        text += f", max {distance.max_abs:.3g}"
    if distance.relative is not None:
        text += f", relative {distance.relative:.3g}"
    return text


def _as_json(change: Change) -> dict[str, object]:
    sides = {"old": change.old, "new": change.new}
    return {
        "path": str(change.trail),
        "change": change.verb,
        **{key: side and values.facts(side) for key, side in sides.items()},
        **(asdict(change.distance) if change.distance else {}),
    }
