"""`snapshot diff`."""

import click

from snapshot.cli import folding, output, values
from snapshot.cli.arguments import DIFFERENT, json_option, open_named
from snapshot.cli.changes import MARKS, row
from snapshot.cli.changes import as_json as change_as_json
from snapshot.cli.comparison import Change, compare
from snapshot.pipeline.info import SnapshotInfo
from snapshot.storage import naming_newest_whole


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
@click.option(
    "--expand", is_flag=True, help="List each change inside generators, frames and sequences."
)
@json_option
def command(
    old_name: str,
    new_name: str,
    start: str,
    path: str | None,
    limit: int,
    expand: bool,
    as_json: bool,
) -> int:
    """Say which paths changed, and by how much.

    PATH limits the comparison to what is under it. A random generator, a data frame or a sequence
    of numbers gets one line.
    """
    if start and path:
        raise click.UsageError("give the path once")
    old, new = open_named(old_name), open_named(new_name)
    with naming_newest_whole(old, new), output.progress("comparing", None):
        roots, path = (values.root_of(old), values.root_of(new)), path or start
        changes = list(compare(*roots, path)) if expand else folding.compare_wholes(*roots, path)
    if as_json:
        sides = {"old": SnapshotInfo.of(old), "new": SnapshotInfo.of(new)}
        output.print_json(
            {**sides, "same": not changes, "changes": [*map(change_as_json, changes)]}
        )
    else:
        changes = changes if expand else folding.fold_sequences(changes)
        _print(changes, limit or len(changes))
    return DIFFERENT if changes else 0


def _print(changes: list[Change], limit: int) -> None:
    output.print_rows(row(change) for change in folding.in_tree_order(changes[:limit]))
    if len(changes) > limit:
        output.print_line(f"... {len(changes) - limit:,} more: see --limit", "dim")
    counts = {word: sum(change.verb == word for change in changes) for word in reversed(MARKS)}
    total = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    output.print_line(total or "No differences.", "bold")
