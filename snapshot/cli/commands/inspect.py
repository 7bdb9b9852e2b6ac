"""`snapshot inspect`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import click

from snapshot import inspection
from snapshot.cli import formatting, output, values
from snapshot.cli.arguments import json_option, open_named
from snapshot.cli.output import Cell, cell
from snapshot.cli.tree import MAX_DEPTH, Extent, Row, build_tree, is_folded
from snapshot.core import amounts
from snapshot.core.catalog import Kind
from snapshot.core.program_names import STATE, program_roles
from snapshot.errors import ROOT
from snapshot.pipeline.info import SnapshotInfo, catalog_of
from snapshot.storage import StoredSnapshot, naming_newest_whole

_TYPE_STYLES = {"constant": "dim", "container": "dim", "array": "green", Kind.ACTOR: "bold magenta"}
_NAMES = 8
_PLAIN_KINDS = ("constant", "container", "array", "object", "code", "adapted")


@click.command("inspect")
@click.argument("name", metavar="SNAPSHOT")
@click.argument("start", metavar="[PATH]", default="")
@click.option("--path", help="The same as PATH.")
@click.option(
    "--depth",
    "-d",
    type=click.IntRange(0, MAX_DEPTH),
    help="Levels to show. By default, as many as fit in about 150 rows.",
)
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=25,
    show_default=True,
    help="Members to show of each object; 0 for all.",
)
@click.option(
    "--internals", is_flag=True, help="Also show the hooks of torch modules and the like."
)
@json_option
def command(
    name: str,
    start: str,
    path: str | None,
    depth: int | None,
    limit: int,
    internals: bool,
    as_json: bool,
) -> None:
    """Show the tree of objects and actors.

    PATH is where to start, such as "population[3].solver".
    """
    if start and path:
        raise click.UsageError("give the path once")
    stored = open_named(name)
    with naming_newest_whole(stored):
        _show(stored, path or start, Extent(depth, limit or None, internals), as_json)


def _show(stored: StoredSnapshot, path: str, extent: Extent, as_json: bool) -> None:
    info, root = SnapshotInfo.of(stored), values.root_of(stored)
    top = build_tree(*inspection.find(root, path), extent)
    sizes = inspection.Sizes(root.part.parts.catalog, stored.part_sizes)
    if as_json:
        output.print_json({**asdict(info), "tree": tree_as_json(top, sizes)})
        return
    _print_heading(stored, info)
    guides = ("├─ ", "└─ ", "│  ") if output.can_draw() else ("|- ", "`- ", "|  ")
    output.print_rows(_lines(top, sizes, guides, "", ""), right={2})


def _print_heading(stored: StoredSnapshot, info: SnapshotInfo) -> None:
    output.print_line(formatting.title(stored), "bold")
    sizes = f"{amounts.size(info.total_bytes)}, {amounts.size(info.written_bytes)} written"
    facts = {
        "created": f"{info.created:%Y-%m-%d %H:%M:%S} UTC",
        "size": sizes,
        "actors": f"{len(info.actors):,}" if info.actors else "",
        "metadata": formatting.pairs(info.metadata),
        "config": formatting.pairs(info.config or {}),
        "forked from": f"{info.parent.path}, step {info.parent.step}" if info.parent else "",
        "program": _program_names(stored),
    }
    rows = [[cell(key, "dim"), cell(text)] for key, text in facts.items() if text]
    for loss in info.losses:
        rows.append([cell("not saved", "yellow"), cell(f"{loss.path or ROOT}: {loss.reason}")])
    rows += [
        [cell("warning", "yellow"), cell(str(n))] for n in info.warnings if n not in info.losses
    ]
    output.print_rows([*rows, []])


def _program_names(stored: StoredSnapshot) -> str:
    """The globals and class attributes that are saved, for the driver or for any actor."""
    listed = (
        each for node in catalog_of(stored).nodes for each in program_roles(node.header).items()
    )
    names = list(dict.fromkeys(str(name) for name, role in listed if role == STATE))
    more = f" and {len(names) - _NAMES:,} more" if len(names) > _NAMES else ""
    return ", ".join(names[:_NAMES]) + more


def _lines(
    row: Row, sizes: inspection.Sizes, guides: tuple[str, str, str], lead: str, indent: str
) -> Iterator[list[Cell]]:
    value = row.value
    step = formatting.shortened(row.trail.step.removeprefix(".")) if row.holders else str(row.trail)
    kind = "" if value.kind in _PLAIN_KINDS else f"{value.kind} "
    nbytes = 0 if row.same_as else sizes.of(value, row.holders)
    yield [
        [(lead, "dim"), (step or ROOT, "" if row.holders else "bold")],
        cell(kind + values.short_type(value), _TYPE_STYLES.get(value.kind, "cyan")),
        cell(amounts.size(nbytes) if nbytes else "", "dim"),
        _detail(row),
    ]
    if is_folded(row):
        return
    branch, corner, trunk = guides
    for member in row.members:
        last = member is row.members[-1] and not row.omitted
        below = indent + (" " * len(trunk) if last else trunk)
        yield from _lines(member, sizes, guides, indent + (corner if last else branch), below)
    if row.members and row.omitted:
        yield [cell(f"{indent}{corner}... {row.omitted:,} more", "dim")]


def _detail(row: Row) -> Cell:
    value = row.value
    if row.same_as is not None:
        return cell(f"same as {str(row.same_as) or ROOT}", "dim")
    if is_folded(row):
        items = ", ".join(values.summary(member.value) for member in row.members)
        comma = "," * (value.length == 1)
        text = f"({items}{comma})" if value.type_name == "tuple" else f"[{items}]"
        if not row.omitted and len(text) <= formatting.PREVIEW:
            return cell(text)
        count = amounts.counted(len(value.items), "item")
        return cell(formatting.shortened(f"{count}: {items}{', ...' * bool(row.omitted)}"))
    words = [values.summary(value)]
    if value.node is not None:
        node = value.part.parts.catalog.nodes[value.node]
        options = formatting.shortened(formatting.pairs(node.options))
        words += [options, f"({node.guarantee})" if node.guarantee else ""]
    closed = "..." if row.omitted and not row.members else ""
    text = " ".join(filter(None, words))
    return [(text, ""), (f" {closed}" if text and closed else closed, "dim")]


def tree_as_json(row: Row, sizes: inspection.Sizes) -> dict[str, Any]:
    value = row.value
    plain = {"path": str(row.trail), **values.facts(value)}
    if row.same_as is not None:
        return {**plain, "same_as": str(row.same_as)}
    plain["bytes"] = sizes.of(value, row.holders)
    if row.members or row.omitted or value.kind == "container":
        plain |= {"members": [tree_as_json(m, sizes) for m in row.members], "omitted": row.omitted}
    return plain
