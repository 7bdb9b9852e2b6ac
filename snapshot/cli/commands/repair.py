"""`snapshot repair`."""

import click

from snapshot.cli import output
from snapshot.cli.arguments import DAMAGED, json_option, whole_store
from snapshot.core import redirection
from snapshot.pipeline.addresses import stores_inside
from snapshot.pipeline.repair import report
from snapshot.storage import Repository


@click.command("repair")
@click.argument("name", metavar="STORE")
@json_option
def command(name: str, as_json: bool) -> int:
    """Heal each damaged chunk that has a good copy, and say what is lost.

    This reads all that the store's snapshots use. It is safe beside a run that is saving.
    """
    place = whole_store(name, "repair")
    redirection.check_writable(place)
    if stores_inside(place):
        Repository(place).open()  # It says why there is nothing.
    with output.progress("checking", None) as advance:
        found = report(Repository(place).heal(advance))
    if as_json:
        output.print_json(found)
    else:
        for line in str(found).splitlines():
            output.print_line(line)
    return DAMAGED if found.lost else 0
