"""What the commands have in common: how snapshots are named, `--json`, and exit statuses."""

import os

import click

from snapshot.pipeline.addresses import Address, Best, open_in
from snapshot.storage import Repository, StoredSnapshot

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


def open_named(name: str) -> StoredSnapshot:
    return Address.parse(name).open()


def whole_store(name: str, command: str) -> str:
    """The place of the store, for a command that takes no single snapshot."""
    address = Address.parse(name)
    if address.which is not None or os.path.isfile(address.place):
        raise click.UsageError(f"{command} takes a whole store, and {name} is one snapshot")
    return address.place


def open_in_store(name: str, step: int | None, id: int | None) -> StoredSnapshot:
    """For a command that takes STORE@STEP, or the step or the id as an argument of its own."""
    address = Address.parse(name)
    if sum(each is not None for each in (address.which, step, id)) > 1:
        raise click.UsageError("name the snapshot once: by its step or by its id")
    if os.path.isfile(address.place):
        raise click.UsageError(f"{name} is a single file, not a store")
    repository = Repository(address.place)
    if isinstance(address.which, Best):
        return address.open()
    return open_in(repository, step if address.which is None else address.which, id)
