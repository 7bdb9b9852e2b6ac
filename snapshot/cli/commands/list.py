"""`snapshot list`."""

import os
from collections.abc import Sequence

import click

from snapshot.cli import formatting, output
from snapshot.cli.arguments import DAMAGED, json_option
from snapshot.cli.output import cell
from snapshot.core import amounts
from snapshot.pipeline import branching
from snapshot.pipeline.addresses import Address
from snapshot.pipeline.info import SnapshotInfo
from snapshot.storage import Repository, naming_newest_whole

_HEADINGS = ("id", "step", "created (UTC)", "size", "written", "actors", "metadata")


@click.command("list")
@click.argument("name", metavar="STORE")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@click.option("--abandoned", is_flag=True, help="Also those that a rewind has left behind.")
@json_option
def command(name: str, last: int | None, abandoned: bool, as_json: bool) -> int:
    """Show a store's history, oldest first."""
    address = Address.parse(name)
    repository = Repository(address.place)
    is_one = address.which is not None or os.path.isfile(address.place)
    ids = [] if is_one else repository.history(abandoned)
    # With no history, this finds the one snapshot that is meant, or says why there is none.
    found = repository.list(abandoned) if ids else [address.open()]
    listed = {stored.id for stored in found}
    with naming_newest_whole(*found):
        found = found[-(last or 0) :]
        infos = branching.infos(repository, found) if ids else list(map(SnapshotInfo.of, found))
    if as_json:
        output.print_json(infos)
    else:
        print_table(infos)
    # One that is left out and still there is damaged, and has had its warning.
    lost = set(ids) - listed
    return DAMAGED if lost and lost.intersection(repository.ids()) else 0


def print_table(infos: Sequence[SnapshotInfo]) -> None:
    rows = [[cell(heading, "bold") for heading in _HEADINGS]]
    for info in infos:
        rows.append(
            [
                cell(info.id, "dim"),
                cell("-" if info.step is None else info.step, "cyan"),
                cell(f"{info.created:%Y-%m-%d %H:%M:%S}"),
                cell(amounts.size(info.total_bytes)),
                cell(amounts.size(info.written_bytes)),
                cell(len(info.actors)),
                [
                    ("abandoned  " * info.abandoned, "yellow"),
                    *cell(formatting.pairs(info.metadata)),
                ],
            ]
        )
    output.print_rows(rows, right={0, 1, 3, 4, 5})
