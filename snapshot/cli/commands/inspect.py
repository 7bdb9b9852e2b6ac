"""`snapshot inspect`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import accumulate, islice
from typing import Any

import click

from snapshot import inspection
from snapshot.cli import formatting, largest, output, values
from snapshot.cli.arguments import json_option, open_named
from snapshot.cli.output import Cell, cell
from snapshot.cli.tree import MAX_DEPTH, Extent, Row, build_tree, is_folded, row_count, settings
from snapshot.core import amounts
from snapshot.core.catalog import Kind
from snapshot.core.program_names import STATE, program_roles
from snapshot.errors import ROOT
from snapshot.pipeline.info import ActorInfo, SnapshotInfo, catalog_of
from snapshot.storage import StoredSnapshot, naming_newest_whole

_TYPE_STYLES = {"constant": "dim", "container": "dim", "array": "green", Kind.ACTOR: "bold magenta"}
_NAMES = 8
_ACTORS = 10
_WARNINGS = 10
_PAIRS = 100
"""The most characters of the metadata or the config."""
_SCREEN = 25
"""A tree of up to this many rows is shown whole, and so needs no list of its largest values."""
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
    """Show the warnings, the actors, the largest values and the tree of objects.

    PATH is where to start, such as "population[3].solver". In a long tree, settings, generators,
    optimizers and the later members of a population stay closed, unless --depth is given.
    """
    if start and path:
        raise click.UsageError("give the path once")
    stored = open_named(name)
    with naming_newest_whole(stored):
        _show(stored, path or start, Extent(depth, limit or None, internals), as_json)


def _show(stored: StoredSnapshot, path: str, extent: Extent, as_json: bool) -> None:
    info, root = SnapshotInfo.of(stored), values.root_of(stored)
    start = inspection.find(root, path)
    if extent.depth is None and not (extent.internals or as_json):
        is_long = row_count(build_tree(*start, replace(extent, rows=_SCREEN + 1))) > _SCREEN
        extent = replace(extent, is_brief=is_long)
    top = build_tree(*start, extent)
    sizes = inspection.Sizes(root.part.parts.catalog, stored.part_sizes)
    if as_json:
        found = largest.find(top.trail, top.value, sizes)
        listed = [{"path": str(e.trail), **values.facts(e.value), "bytes": e.nbytes} for e in found]
        output.print_json({**asdict(info), "tree": tree_as_json(top, sizes) | {"largest": listed}})
        return
    guides = ("├─ ", "└─ ", "│  ") if output.can_draw() else ("|- ", "`- ", "|  ")
    lines = list(_lines(top, sizes, guides, "", ""))
    _print_heading(stored, info)
    _print_warnings(info)
    if not str(top.trail):
        _print_actors(info.actors)
    if len(lines) > _SCREEN or _has_closed_rows(top):
        _print_largest(top, sizes)
    output.print_rows(lines, right={2})


def _print_heading(stored: StoredSnapshot, info: SnapshotInfo) -> None:
    output.print_line(formatting.title(stored), "bold")
    sizes = f"{amounts.size(info.total_bytes)}, {amounts.size(info.written_bytes)} written"
    facts = {
        "created": f"{info.created:%Y-%m-%d %H:%M:%S} UTC",
        "size": sizes,
        "actors": f"{len(info.actors):,}" if info.actors else "",
        "metadata": _pairs(info.metadata),
        "config": _pairs(info.config or {}),
        "forked from": f"{info.parent.path}, step {info.parent.step}" if info.parent else "",
        "program": _program_names(stored),
    }
    rows = [[cell(key, "dim"), cell(text)] for key, text in facts.items() if text]
    output.print_rows([*rows, []])


def _pairs(mapping: dict[str, Any], width: int = _PAIRS) -> str:
    """As many as fit on a line."""
    words = [formatting.pairs({key: value}) for key, value in islice(mapping.items(), width)]
    ends = accumulate(len(word) + 1 for word in words)
    count = max(1, sum(end <= width for end in ends))
    more = f" and {len(mapping) - count:,} more" if len(mapping) > count else ""
    return " ".join(words[:count]) + more


def _print_warnings(info: SnapshotInfo) -> None:
    """The same words for many paths, as in a population, stand once."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for loss in info.losses:
        texts = alike.setdefault(("not saved", loss.reason), [])
        texts.append(f"{loss.path or ROOT}: {loss.reason}")
    for notice in info.warnings:
        if notice not in info.losses:
            alike.setdefault(("warning", notice.name, notice.reason), []).append(str(notice))
    rows = []
    for (label, *_), (first, *others) in alike.items():
        more = f" (and {amounts.counted(len(others), 'other path')})" if others else ""
        rows.append([cell(label, "yellow"), [(first, ""), (more, "dim")]])
    if len(rows) > _WARNINGS:
        rows[_WARNINGS:] = [[cell("..."), cell(f"{len(rows) - _WARNINGS:,} more: see --json")]]
    output.print_rows([*rows, []] if rows else [])


def _print_actors(actors: Sequence[ActorInfo]) -> None:
    """Of many, the first of each class comes before the second of any."""
    counts: Counter[str] = Counter()
    turns = []
    for number, actor in enumerate(actors):
        turns.append((counts[actor.class_name], number))
        counts[actor.class_name] += 1
    shown = [actors[number] for number in sorted(n for _, n in sorted(turns)[:_ACTORS])]
    rows = [[cell(heading, "bold") for heading in ("actor", "class", "size", "guarantee")]]
    for actor in shown:
        size = cell(amounts.size(actor.total_bytes), "dim")
        name = cell(actor.class_name, _TYPE_STYLES[Kind.ACTOR])
        rows.append([cell(actor.path or ROOT), name, size, cell(actor.guarantee)])
    if rest := counts - Counter(actor.class_name for actor in shown):
        listed = ", ".join(f"{count:,} {name}" for name, count in rest.most_common(_NAMES))
        output.print_rows(rows, right={2})
        rows = [[cell(f"... {rest.total():,} more: {listed}", "dim")]]
    output.print_rows([*rows, []] if actors else [], right={2})


def _print_largest(top: Row, sizes: inspection.Sizes) -> None:
    rows = [
        [
            cell(formatting.shortened(str(each.trail), _PAIRS)),
            _type(each.value),
            cell(amounts.size(each.nbytes), "dim"),
            cell(values.summary(each.value)),
        ]
        for each in largest.find(top.trail, top.value, sizes)
        if each.value is not top.value
    ]
    headings = [cell(heading, "bold") for heading in ("largest", "type", "size")]
    output.print_rows([headings, *rows, []] if rows else [], right={2})


def _has_closed_rows(row: Row) -> bool:
    return not is_folded(row) and (bool(row.omitted) or any(map(_has_closed_rows, row.members)))


def _type(value: inspection.Description) -> Cell:
    kind = "" if value.kind in _PLAIN_KINDS else f"{value.kind} "
    return cell(kind + values.short_type(value), _TYPE_STYLES.get(value.kind, "cyan"))


def _program_names(stored: StoredSnapshot) -> str:
    """The globals and class attributes that are saved, for the driver or for any actor."""
    listed = (
        each for node in catalog_of(stored).nodes for each in program_roles(node.header).items()
    )
    names = dict.fromkeys(str(name) for name, role in listed if role == STATE)
    return amounts.first_few(names, _NAMES)


def _lines(
    row: Row, sizes: inspection.Sizes, guides: tuple[str, str, str], lead: str, indent: str
) -> Iterator[list[Cell]]:
    value = row.value
    step = formatting.shortened(row.trail.step.removeprefix(".")) if row.holders else str(row.trail)
    nbytes = 0 if row.same_as else sizes.of(value, row.holders)
    yield [
        [(lead, "dim"), (step or ROOT, "" if row.holders else "bold")],
        _type(value),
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
    if row.omitted and not row.members and values.is_generator(value):
        return cell("random generator ...", "dim")
    if row.omitted and not row.members and (constants := settings(value)):
        return cell(_pairs(constants, formatting.PREVIEW))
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
