"""`snapshot prune`."""

import re
from typing import Any

import click

from snapshot.cli import output
from snapshot.cli.arguments import json_option, whole_store
from snapshot.cli.commands.list import print_table
from snapshot.core import amounts, redirection
from snapshot.pipeline import branching
from snapshot.storage import Repository, Retention, foreign_drafts

_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i)?)?b?", re.IGNORECASE | re.ASCII)
_BEST = re.compile(r"(.+?):(\d+)(?::(max|min))?", re.DOTALL | re.ASCII)


def _amount(text: str) -> int:
    match = _AMOUNT.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a size such as 500MB or 2GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _ranking(text: str) -> tuple[str, int, str]:
    match = _BEST.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not like reward:2 or loss:2:min")
    return match[1], int(match[2]), match[3] or "max"


@click.command("prune")
@click.argument("name", metavar="STORE")
@click.option("--keep-last", type=click.IntRange(1), metavar="N", help="Keep the newest N.")
@click.option(
    "--keep-every", type=click.IntRange(1), metavar="N", help="Keep steps that N divides."
)
@click.option(
    "--keep-best",
    type=_ranking,
    metavar="KEY:N[:min]",
    help="Keep the N highest, or lowest, by a key of the metadata.",
)
@click.option(
    "--max-bytes", type=_amount, metavar="SIZE", help="Then drop the oldest until the rest fit."
)
@click.option("--abandoned", is_flag=True, help="Remove those that a rewind has left behind.")
@click.option(
    "--drafts",
    is_flag=True,
    help="Free the unfinished saves of other machines. None may be running.",
)
@click.option("--dry-run", "-n", is_flag=True, help="Say what would go, and remove nothing.")
@json_option
def command(
    name: str, abandoned: bool, drafts: bool, dry_run: bool, as_json: bool, **limits: Any
) -> None:
    """Remove the snapshots that no limit keeps.

    The newest always stays. With no limit, only what killed saves left behind is removed.
    """
    place = whole_store(name, "prune")
    retention = Retention(**limits)
    redirection.check_writable(place)
    repository = Repository(place, retention)
    before = repository.foreign_drafts()
    if not (repository.ids() or before[0]):
        repository.open()  # It says why there is nothing.
    if retention.keep_best and all(retention.score(s.metadata) is None for s in repository.list()):
        # A slip in the key would otherwise remove the very snapshots that it was to keep.
        key = retention.keep_best[0]
        raise click.UsageError(f"no snapshot has a number under {key!r} in its metadata")
    removed = branching.infos(repository, repository.prune(dry_run, abandoned, drafts))
    kept = len(set(repository.history(abandoned=True)) - {info.id for info in removed})
    left = repository.foreign_drafts()
    if as_json:
        held = {"draft_bytes": left[1]} if left[0] else {}
        output.print_json({"dry_run": dry_run, "removed": removed, "kept": kept, **held})
        return
    if removed:
        print_table(removed)
    removing, keeping = ("Would remove", "keep") if dry_run else ("Removed", "kept")
    hint = (
        " Give a limit, such as --keep-last 3."
        if retention.keeps_all and not (abandoned or drafts)
        else ""
    )
    count = amounts.counted(len(removed), "snapshot")
    output.print_line(f"{removing} {count} and {keeping} {kept:,}.{hint}", "bold")
    if left[0]:
        output.print_line(f"{foreign_drafts.describe(*left)}.")
    elif before[0]:
        output.print_line(f"Freed {amounts.size(before[1])} of unfinished saves.")
