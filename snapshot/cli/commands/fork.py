"""`snapshot fork`."""

import click

from snapshot.cli import output
from snapshot.cli.arguments import id_option, json_option, open_in_store, reseed_option
from snapshot.core import location, redirection
from snapshot.pipeline import branching
from snapshot.pipeline.addresses import warn_if_hiding
from snapshot.pipeline.info import SnapshotInfo
from snapshot.storage import Repository


@click.command("fork")
@click.argument("name", metavar="STORE[@STEP]")
@click.argument("new", metavar="NEW_STORE")
@click.option("--step", type=click.IntRange(0), metavar="N", help="The same as STORE@N.")
@id_option
@reseed_option
@json_option
def command(
    name: str, new: str, step: int | None, id: int | None, reseed: int | None, as_json: bool
) -> None:
    """Copy one snapshot, by default the newest, into a new store that resumes from its step."""
    source = open_in_store(name, step, id)
    warn_if_hiding(new, "store", "Choose a name without @ to keep both.")
    place = redirection.of_store(location.resolve(new))
    with output.progress("copying", None):
        first = branching.fork(
            source, Repository(place, redundancy=source.summary.has_parity), reseed
        )
    if as_json:
        output.print_json(SnapshotInfo.of(first))
    else:
        output.print_line(
            f"{place} resumes from step {first.step}, as in {source.location}.", "bold"
        )
