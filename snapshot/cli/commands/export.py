"""`snapshot export`."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import click

from snapshot import inspection
from snapshot.cli import formatting, output, values
from snapshot.cli.arguments import json_option, open_named
from snapshot.core import amounts, location
from snapshot.errors import ROOT, SnapshotError
from snapshot.inspection.state_dicts import StateDict
from snapshot.pipeline.addresses import warn_if_hiding
from snapshot.pipeline.info import SnapshotInfo
from snapshot.pipeline.state_dicts import state_dict_of
from snapshot.storage import StoredSnapshot, check_not_of_a_store, export_file, naming_newest_whole
from snapshot.storage.backends.by_scheme import backend_around

_ARRAY_FORMATS = ("npz", "safetensors")
_STATE_DICT_FORMATS = ("torch", "safetensors")
_TORCH_SUFFIXES = ("pt", "pth")


@click.command("export")
@click.argument("name", metavar="SNAPSHOT")
@click.argument("target", metavar="FILE")
@click.option("--path", help="Only the arrays under this path, or the module at this path.")
@click.option(
    "--format",
    "form",
    type=click.Choice([*_ARRAY_FORMATS, "torch", "snapshot"]),
    help="By default from FILE's suffix, and else snapshot, or torch for a state dict.",
)
@click.option("--state-dict", is_flag=True, help="Write the state dict of a torch module.")
@click.option(
    "--keep-wrappers", is_flag=True, help="Keep the prefixes of DDP and torch.compile in its keys."
)
@click.option(
    "--no-strict", is_flag=True, help="Write what can be read, also if its keys depend on code."
)
@click.option(
    "--shard",
    "shards",
    multiple=True,
    metavar="SNAPSHOT",
    help="Another rank's snapshot, if each rank of a sharded module saved its own. Repeatable.",
)
@click.option("--force", "-f", is_flag=True, help="Replace FILE if it is there.")
@json_option
def command(
    name: str,
    target: str,
    path: str | None,
    form: str | None,
    state_dict: bool,
    keep_wrappers: bool,
    no_strict: bool,
    shards: Sequence[str],
    force: bool,
    as_json: bool,
) -> None:
    """Write the arrays, a torch module's state dict, or one whole snapshot to a file.

    In a .npz or .safetensors file, each array is named by its path. Any other FILE becomes a
    snapshot that stands alone, for snapshot.load.

    With --state-dict, FILE is for torch.load, or else a .safetensors file.
    """
    form = _format(form, target, state_dict)
    if (keep_wrappers or no_strict or shards) and not state_dict:
        raise click.UsageError("--keep-wrappers, --no-strict and --shard need --state-dict")
    if path is not None and form == "snapshot":
        raise click.UsageError(
            "--path is for arrays: name a .npz or .safetensors file, or add --state-dict"
        )
    stored, others = open_named(name), list(map(open_named, shards))
    given, target = target, location.resolve(target) if target else target
    is_url = bool(location.split_url(target)[0])
    if is_url and form != "snapshot":
        raise click.UsageError(f"FILE must be a local path for the format {form}")
    for source in (stored, *others):
        (_check_url if is_url else _check_target)(target, source, force)
    warn_if_hiding(target, "file", "Choose a name without @ to keep both.")
    with naming_newest_whole(stored, *others):
        info = SnapshotInfo.of(stored)
        report: dict[str, Any] = {"snapshot": info, "file": given, "format": form}
        if form == "snapshot":
            with output.progress("copying", None):
                size = export_file(stored, target).header.file_bytes
            what = formatting.title(stored)
        elif state_dict:
            options = {"unwrap": not keep_wrappers, "strict": not no_strict}
            found = state_dict_of(stored, others, path, **options)
            _export_state_dict(found, form, target)
            report |= {"path": found.path, "arrays": list(found.tensors), "skipped": found.skipped}
            what = f"{amounts.counted(len(found.tensors), 'tensor')} of {found.path or ROOT}"
            size = os.path.getsize(target)
        else:
            report |= _export_arrays(stored, path or "", form, target)
            what = amounts.counted(len(report["arrays"]), "array")
            size = os.path.getsize(target)
    report["bytes"] = size
    if as_json:
        output.print_json(report)
    else:
        output.print_line(f"Wrote {what} to {given} ({amounts.size(report['bytes'])}).")


def _format(given: str | None, target: str, state_dict: bool) -> str:
    suffix = target.rpartition(".")[2].lower()
    default = "torch" if state_dict else "snapshot"
    form = given or (suffix if suffix in _ARRAY_FORMATS else default)
    if state_dict and form not in _STATE_DICT_FORMATS:
        raise click.UsageError(f"a state dict is written as .pt or .safetensors, not as {form}")
    if form == "torch" and not state_dict:
        raise click.UsageError("the format torch needs --state-dict")
    if form == "snapshot" and not given and suffix in _TORCH_SUFFIXES:
        output.complain(f"warning: torch.load cannot open {target}: for that, add --state-dict")
    return form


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


def _export_state_dict(found: StateDict, form: str, target: str) -> None:
    from snapshot.cli import array_files, torch_file

    safetensors, dense = array_files.Safetensors(), {}
    for key, tensor in found.tensors.items() if form == "safetensors" else ():
        if not (isinstance(tensor, inspection.Layout) and safetensors.can_hold(key, tensor)):
            kind = tensor.dtype.name if isinstance(tensor, inspection.Layout) else tensor.layout
            raise SnapshotError(f"safetensors cannot hold {key} ({kind}): name a .pt file")
        dense[key] = tensor
    stored = dense.values() if form == "safetensors" else torch_file.storages(found)
    total = sum(layout.nbytes for layout in stored)
    with _replacing(target) as file, output.progress("writing", total) as advance:
        if form == "safetensors":
            safetensors.write(file, dense, advance)
        else:
            torch_file.write(file, found, advance)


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
