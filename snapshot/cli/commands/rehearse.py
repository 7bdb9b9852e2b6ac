"""`snapshot rehearse`."""

import sys
from itertools import groupby

import click

from snapshot.cli import changes, output
from snapshot.cli.arguments import json_option
from snapshot.cli.output import Cell, cell
from snapshot.cli.rehearsal.differences import RunDifference
from snapshot.cli.rehearsal.outcome import Finding, RehearsalOutcome
from snapshot.cli.rehearsal.procedure import DEFAULT_AT, rehearse
from snapshot.core import log

_SHOWN = 10


@click.command("rehearse", context_settings={"allow_interspersed_args": False})
@click.option(
    "--at",
    type=click.IntRange(1),
    metavar="N",
    help=f"Kill after the Nth save.  [default: {DEFAULT_AT}, or 1 in a very short run]",
)
@click.option("--steps", type=click.IntRange(2), metavar="N", help="End each run after N steps.")
@json_option
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(at: int | None, steps: int | None, as_json: bool, words: tuple[str, ...]) -> int:
    """Run your command, to prove that it resumes exactly.

    It runs unbroken, and again with a SIGKILL and a resume, in scratch stores. Its other side
    effects are real, and happen in each run. The exit status is 0 if the final states are equal,
    1 if they differ or the resume fails, and 2 if no rehearsal could be made.
    """
    if at and steps and at >= steps:
        raise click.UsageError("--steps must be above --at, or the resume has nothing to run")
    announce = output.complain if sys.stderr.isatty() else lambda message: None
    with rehearse(words, at, steps, announce) as outcome:
        _report(outcome, as_json)
    return outcome.status


def _report(outcome: RehearsalOutcome, as_json: bool) -> None:
    if outcome.finding is Finding.NOT_REHEARSED:
        outcome.error = outcome.message
        output.complain(f"no rehearsal: {outcome.message}")
    if as_json:
        output.print_json(_as_json(outcome))
    elif outcome.finding is Finding.NOT_REHEARSED:
        for line in (*outcome.output, *(f"note: {note}" for note in outcome.notes)):
            print(f"  {log.visible(line)}", file=sys.stderr)
    else:
        _print(outcome)


def _print(outcome: RehearsalOutcome) -> None:
    if outcome.output:
        output.print_line("The end of the output:", "bold")
        for line in outcome.output:
            output.print_line(f"  {line}", "dim")
    for title, found in (
        ("Unbroken -> resumed", outcome.changes),
        ("These differ between two unbroken runs", outcome.varying),
        ("Ignored as clocks, open files or settings", outcome.ignored),
    ):
        for store, group in groupby(found, lambda each: each.store):
            is_only = outcome.stores == [store]
            output.print_line(f"{title}:" if is_only else f"{title}, in {store}:", "bold")
            listed = list(group)
            output.print_rows(map(_row, listed[:_SHOWN]))
            if len(listed) > _SHOWN:
                output.print_line(f"... {len(listed) - _SHOWN:,} more: see --json", "dim")
    for warning in outcome.warnings:
        output.print_line(f"warning: {warning}", "yellow")
    for note in outcome.notes:
        output.print_line(f"note: {note}", "yellow")
    killed = f"Killed after save {outcome.at}. " if outcome.at else ""
    output.print_line(killed + outcome.message, "bold red" if outcome.status else "bold green")
    for line in (outcome.error or "").splitlines():
        output.print_line(f"  {line}")


def _row(difference: RunDifference) -> list[Cell]:
    where, what = changes.row(difference.change)
    return [where, cell("the generator's state differs") if difference.is_generator else what]


def _as_json(outcome: RehearsalOutcome) -> dict[str, object]:
    lists = {
        name: [{"store": each.store, **changes.as_json(each.change)} for each in found]
        for name, found in (
            ("changes", outcome.changes),
            ("varying", outcome.varying),
            ("ignored", outcome.ignored),
        )
    }
    return {"same": outcome.finding is Finding.EQUAL, **vars(outcome), **lists}
