"""`snapshot rewind`."""

import click

from snapshot.cli import output
from snapshot.cli.arguments import id_option, json_option, open_in_store, reseed_option
from snapshot.core import amounts, redirection
from snapshot.pipeline import branching
from snapshot.pipeline.addresses import Address
from snapshot.pipeline.info import SnapshotInfo
from snapshot.storage import Repository


@click.command("rewind")
@click.argument("name", metavar="STORE[@STEP]")
@click.argument("step", type=click.IntRange(0), required=False)
@id_option
@reseed_option
@json_option
def command(name: str, step: int | None, id: int | None, reseed: int | None, as_json: bool) -> None:
    """Make an older snapshot the newest, so that the run resumes from it.

    No data is copied or deleted. The later snapshots are kept as abandoned: list --abandoned shows
    them, and rewind --id goes back to one.
    """
    address = Address.parse(name)
    place = address.place
    if (address.which, step, id) == (None, None, None):
        raise click.UsageError(f"say where to rewind to, as in {name}@30")
    redirection.check_writable(place)
    repository, target = Repository(place), open_in_store(name, step, id)
    newest = branching.rewind(repository, target, reseed)
    if as_json:
        output.print_json(SnapshotInfo.of(newest))
        return
    abandoned = sum(map(newest.summary.lineage.is_abandoned, repository.history(abandoned=True)))
    kept = f"It keeps {amounts.counted(abandoned, 'abandoned snapshot')}."
    output.print_line(f"{place} now resumes from step {newest.step}. {kept}", "bold")
