"""What the commands have in common: how snapshots are named, `--json`, and exit statuses."""

import os
import re

import click

from snapshot.core import location, redirection
from snapshot.storage import Repository, StoredSnapshot, open_snapshot

DAMAGED = DIFFERENT = 1
MISTAKE = 2

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")

id_option = click.option(
    "--id", type=click.IntRange(1), metavar="N", help="Name it by its id, be it abandoned or not."
)
reseed_option = click.option(
    "--reseed",
    type=click.IntRange(0, 2**64 - 1),
    metavar="SEED",
    help="Give the run's random generators new streams, derived from SEED.",
)

_WITH_STEP = re.compile(r"(.+)@([^@/]*)", re.DOTALL)


def place_and_step(name: str) -> tuple[str, int | None]:
    """`STORE@STEP` in its two parts, unless a file or a folder has that very name."""
    whole = _place(name)
    match = _WITH_STEP.fullmatch(name)
    if match is None or os.path.lexists(whole):
        return whole, None
    place = _place(match[1])
    if match[2].isdecimal():
        return place, int(match[2])
    if os.path.exists(place):
        raise click.UsageError(f"in {name}, the step after @ must be a whole number from 0")
    return whole, None


def _place(name: str) -> str:
    """A shell script under rehearsal may run these commands on its store."""
    return redirection.of_snapshot(location.resolve(name))


def open_named(name: str) -> StoredSnapshot:
    return open_snapshot(*place_and_step(name))


def open_in_store(name: str, step: int | None, id: int | None) -> StoredSnapshot:
    """For a command that takes STORE@STEP, or the step or the id as an argument of its own."""
    place, named = place_and_step(name)
    if sum(each is not None for each in (named, step, id)) > 1:
        raise click.UsageError("name the snapshot once: by its step or by its id")
    if os.path.isfile(place):
        raise click.UsageError(f"{name} is a single file, not a store")
    return Repository(place).open(step if named is None else named, id)
