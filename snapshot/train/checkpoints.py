"""A checkpoint of Ray Train, as a store in which each rank has one snapshot, labelled by the rank.

Rank 0 saves first, so the others write only the chunks that differ from its own. Where the storage
is not a folder, each rank works on a copy of the store, and what it adds goes under `rank-N/`.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyarrow import fs
from ray.train import Checkpoint
from ray.train.collective import barrier

from snapshot.storage.leases import LEASE_COMMITS

_AT_ONCE = LEASE_COMMITS - 1
"""A save starts over if more than this many overtake it."""
_ADDED = "rank-"


def write(
    checkpoint: Checkpoint, rank: int, world_size: int, save: Callable[[str], object]
) -> None:
    """All ranks call this. `save` adds a snapshot to a store. On return, every rank's is there."""
    is_folder = isinstance(checkpoint.filesystem, fs.LocalFileSystem)
    at_once = _AT_ONCE if is_folder else world_size
    for turn in (range(1), *(range(n, n + at_once) for n in range(1, world_size, at_once))):
        if rank in turn and is_folder:
            save(checkpoint.path)
        elif rank in turn:
            _save_to_a_copy(checkpoint, rank, save)
        barrier()


def _save_to_a_copy(checkpoint: Checkpoint, rank: int, save: Callable[[str], object]) -> None:
    local = fs.LocalFileSystem()
    with tempfile.TemporaryDirectory() as folder:
        first = _download(checkpoint.filesystem, checkpoint.path, folder) if rank else set()
        save(folder)
        target = f"{checkpoint.path}/{_ADDED}{rank}" if rank else checkpoint.path
        _copy(_files(local, folder) - first, local, folder, checkpoint.filesystem, target)


@contextmanager
def store_of(checkpoint: Checkpoint, rank: int) -> Iterator[str]:
    """The path of a store that has the snapshots of rank 0 and, if it was saved, of `rank`."""
    added = f"{checkpoint.path}/{_ADDED}{rank}"
    if isinstance(checkpoint.filesystem, fs.LocalFileSystem) and not os.path.exists(added):
        yield checkpoint.path
        return
    with tempfile.TemporaryDirectory() as folder:
        for source in (checkpoint.path, added):
            _download(checkpoint.filesystem, source, folder)
        yield folder


def _download(filesystem: Any, source: str, folder: str) -> set[str]:
    names = {name for name in _files(filesystem, source) if not name.startswith(_ADDED)}
    _copy(names, filesystem, source, fs.LocalFileSystem(), folder)
    return names


def _files(filesystem: Any, folder: str) -> set[str]:
    found = filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
    root = folder.strip("/")
    return {each.path.strip("/").removeprefix(f"{root}/") for each in found if each.is_file}


def _copy(names: Iterable[str], origin: Any, source: str, filesystem: Any, target: str) -> None:
    for name in names:
        filesystem.create_dir(Path(target, name).parent.as_posix())
        fs.copy_files(
            f"{source}/{name}",
            f"{target}/{name}",
            source_filesystem=origin,
            destination_filesystem=filesystem,
        )
