"""`snapshot verify`."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial

import click

from snapshot.cli import formatting, output
from snapshot.cli.arguments import DAMAGED, json_option
from snapshot.core import amounts
from snapshot.errors import CorruptError
from snapshot.inspection.checking import check_stream
from snapshot.pipeline.addresses import Address
from snapshot.pipeline.info import SnapshotInfo, catalog_of
from snapshot.storage import Repository, StoredSnapshot


@dataclass(frozen=True)
class _Verdict:
    """The outcome of verifying one snapshot."""

    stored: StoredSnapshot | None
    info: SnapshotInfo | None
    error: str | None

    def as_json(self) -> dict[str, object]:
        return {
            "ok": self.error is None,
            "error": self.error,
            **(asdict(self.info) if self.info else {}),
        }

    def print(self) -> None:
        if self.error is not None:
            output.print_rows([[output.cell("damaged", "bold red"), output.cell(self.error)]])
        elif self.stored is not None:
            size = amounts.size(self.stored.total_bytes)
            text = f"{formatting.title(self.stored)}: {size} checked"
            output.print_rows([[output.cell("ok", "bold green"), output.cell(text)]])


@click.command("verify")
@click.argument("name", metavar="SNAPSHOT")
@click.option("--all", "every", is_flag=True, help="Check every snapshot of the store.")
@json_option
def command(name: str, every: bool, as_json: bool) -> int:
    """Check every byte against its hash, and that each stream is well formed.

    Where a store's snapshot is damaged, the newest whole one is named.
    """
    address = Address.parse(name)
    if every and address.which is not None:
        raise click.UsageError("--all takes a store, without @STEP")
    verdicts = []
    for verdict in _check_all(address.place) if every else [_check_one(address)]:
        verdicts.append(verdict)
        if not as_json:
            verdict.print()
    if as_json:
        results = [verdict.as_json() for verdict in verdicts]
        output.print_json(results if every else results[0])
    return DAMAGED if any(verdict.error for verdict in verdicts) else 0


def _check_one(address: Address) -> _Verdict:
    verdict = _check(address.open)
    if verdict.error is None or verdict.stored is None or not verdict.stored.origin.in_store:
        return verdict
    repository = Repository(address.place)
    others = (id for id in reversed(repository.history()) if id != verdict.stored.id)
    whole = next((v.info for v in _check_ids(repository, others) if v.error is None), None)
    advice = (
        f"The newest whole snapshot is step {whole.step}." if whole else "No snapshot is whole."
    )
    return _Verdict(verdict.stored, verdict.info, f"{verdict.error.removesuffix('.')}. {advice}")


def _check_all(place: str) -> Iterator[_Verdict]:
    repository = Repository(place)
    ids = [] if os.path.isfile(place) else repository.ids()
    return _check_ids(repository, ids) if ids else iter([_check_one(Address(place))])


def _check_ids(repository: Repository, ids: Iterable[int]) -> Iterator[_Verdict]:
    for id in ids:
        with suppress(FileNotFoundError):  # It has been pruned meanwhile.
            yield _check(partial(repository.open_id, id))


def _check(open_it: Callable[[], StoredSnapshot]) -> _Verdict:
    stored = info = None
    try:
        stored = open_it()
        info = SnapshotInfo.of(stored)
        total = stored.total_bytes
        with output.progress("verifying", total) as advance:
            stored.verify(advance=lambda fraction: advance(round(fraction * total)))
        for node in catalog_of(stored).nodes:
            if node.part is not None:
                check_stream(node.header, stored.reader(node.part), len(node.links))
    except CorruptError as error:
        return _Verdict(stored, info, formatting.one_line(error))
    return _Verdict(stored, info, None)
