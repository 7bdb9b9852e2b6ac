"""`snapshot export`."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import click

from snapshot import inspection
from snapshot.cli import formatting, output, values
from snapshot.cli.arguments import json_option, open_named
from snapshot.core import amounts, location
from snapshot.errors import ROOT
from snapshot.pipeline.info import SnapshotInfo
from snapshot.storage import StoredSnapshot, check_not_of_a_store, export_file, naming_newest_whole
from snapshot.storage.backends.by_scheme import backend_around

_ARRAY_FORMATS = ("npz", "safetensors")


@click.command("export")
@click.argument("name", metavar="SNAPSHOT")
@click.argument("target", metavar="FILE")
@click.option("--path", help="Only the arrays under this path.")
@click.option(
    "--format",
    "form",
    type=click.Choice([*_ARRAY_FORMATS, "snapshot"]),
    help="By default from FILE's suffix, and else snapshot.",
)
@click.option("--force", "-f", is_flag=True, help="Replace FILE if it is there.")
@json_option
def command(
    name: str, target: str, path: str | None, form: str | None, force: bool, as_json: bool
) -> None:
    """Write the arrays, or one whole snapshot, to a file.

    In a .npz or .safetensors file, each array is named by its path. Any other FILE becomes a
    snapshot that stands alone, for snapshot.load.
    """
    suffix = target.rpartition(".")[2].lower()
    form = form or (suffix if suffix in _ARRAY_FORMATS else "snapshot")
    if path is not None and form == "snapshot":
        raise click.UsageError("--path is for arrays: name a .npz or .safetensors file")
    stored = open_named(name)
    given, target = target, location.resolve(target) if target else target
    is_url = bool(location.split_url(target)[0])
    if is_url and form != "snapshot":
        raise click.UsageError(f"FILE must be a local path for the format {form}")
    (_check_url if is_url else _check_target)(target, stored, force)
    with naming_newest_whole(stored):
        info = SnapshotInfo.of(stored)
        report: dict[str, Any] = {"snapshot": info, "file": given, "format": form}
        if form == "snapshot":
            with output.progress("copying", None):
                size = export_file(stored, target).header.file_bytes
            what = formatting.title(stored)
        else:
            report |= _export_arrays(stored, path or "", form, target)
            what = amounts.counted(len(report["arrays"]), "array")
            size = os.path.getsize(target)
    report["bytes"] = size
    if as_json:
        output.print_json(report)
    else:
        output.print_line(f"Wrote {what} to {given} ({amounts.size(report['bytes'])}).")


def _check_url(target: str, stored: StoredSnapshot, force: bool) -> None:
    folder, name = backend_around(target)
    if folder.locate(name) == stored.location:
        raise click.UsageError(f"{target} is the snapshot itself")
    check_not_of_a_store(target)
    if name and not force and folder.size(name):
        raise FileExistsError(errno.EEXIST, "Already there; --force replaces it", target)


def _check_target(target: str, stored: StoredSnapshot, force: bool) -> None:
    if not os.path.isabs(target):
        raise click.UsageError("FILE must be a local path")
    if not os.path.isdir(folder := os.path.dirname(target)):
        raise FileNotFoundError(errno.ENOENT, "No such folder", folder)
    if os.path.exists(target) and not os.path.isfile(target):
        raise click.UsageError(f"{target} is not an ordinary file")
    if os.path.realpath(target) == stored.location:
        raise click.UsageError(f"{target} is the snapshot itself")
    check_not_of_a_store(target)
    if os.path.lexists(target) and not force:
        raise FileExistsError(errno.EEXIST, "Already there; --force replaces it", target)


def _export_arrays(stored: StoredSnapshot, path: str, form: str, target: str) -> dict[str, Any]:
    from snapshot.cli import array_files

    writer = array_files.Npz() if form == "npz" else array_files.Safetensors()
    chosen, skipped = {}, []
    for trail, found in inspection.walk(*inspection.find(values.root_of(stored), path)):
        if isinstance(layout := found.contents, inspection.Layout):
            name = str(trail) or ROOT
            if writer.can_hold(name, layout):
                chosen[name] = layout
            else:
                skipped.append(name)
                output.complain(f"warning: {form} cannot hold {name} ({values.layout(layout)})")
    if not chosen:
        raise inspection.PathError(f"there is no array to export under {path or ROOT}")
    total = sum(layout.nbytes for layout in chosen.values())
    with _replacing(target) as file, output.progress("writing", total) as advance:
        writer.write(file, chosen, advance)
    return {"arrays": list(chosen), "skipped": skipped}


@contextmanager
def _replacing(target: str) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all."""
    target = os.path.realpath(target)
    draft = os.path.join(os.path.dirname(target), f".export-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == draft:  # The user has never heard of that name.
            error.filename = target
        raise
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
