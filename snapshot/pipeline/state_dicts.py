"""Finds the module that `state_dict` and `export --state-dict` mean, and reads its keys."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

from snapshot import inspection
from snapshot.core import paths
from snapshot.core.amounts import first_few
from snapshot.errors import ROOT, Notice, RestoreError, SnapshotWarning
from snapshot.inspection import lookup, torch_modules
from snapshot.inspection.state_dicts import StateDict, state_dict
from snapshot.inspection.torch_modules import TorchModule
from snapshot.pipeline.parsing import parse
from snapshot.pipeline.ranks import OtherRanks
from snapshot.storage import StoredSnapshot

_LISTED = 20
_DOUBTS = 5


def state_dict_of(
    stored: StoredSnapshot,
    others: Sequence[StoredSnapshot],
    select: str | None,
    *,
    unwrap: bool,
    strict: bool,
) -> StateDict:
    """`others` are the snapshots that other ranks have saved by themselves."""
    root = parse(stored).root()
    path = _module_path(root, select or "")
    module = inspection.describe(inspection.find(root, path)[1])
    found = state_dict(path, module, unwrap, OtherRanks(stored, others, root, path).module_of)
    found.doubts += [
        f"{loss.path or ROOT} {loss.reason}"
        if isinstance(loss, Notice)
        else f"{loss.path or ROOT} was not saved ({loss.reason})"
        for loss in root.part.parts.catalog.all_losses
        if _passes_through(root, loss.path, module)
    ]
    if found.doubts:
        reasons = first_few(found.doubts, _DOUBTS, "; ")
        if strict:
            raise RestoreError(
                f"the saved tensors may differ from what state_dict() of {path or ROOT} gives: "
                f"{reasons}. Load the module with "
                "snapshot.load(select=) and call its state_dict(), or take just the plain "
                "parameters and buffers with strict=False (--no-strict)"
            )
        subject = f"the state dict of {path or ROOT}"
        message = f"{subject} has only the plain parameters and buffers: {reasons}"
        warnings.warn(message, SnapshotWarning, stacklevel=3)
    return found


def _passes_through(root: inspection.Value, path: str, module: inspection.Description) -> bool:
    """By the objects on the way, since the module may have been selected by another path."""
    holder = inspection.describe(root)
    with suppress(ValueError):
        for step in paths.parse(path):
            if holder is module or (found := lookup.member(holder, step)) is None:
                break
            holder = inspection.describe(found[1])
    return holder is module


def _is_module(value: inspection.Description) -> bool:
    return TorchModule.of(value) is not None or torch_modules.is_state_dict(value)


def _module_path(root: inspection.Value, select: str) -> str:
    trail, value = inspection.find(root, select)
    path, start = str(trail), inspection.describe(value)
    if _is_module(start):
        return path
    found = torch_modules.outermost(trail, start)
    if not path and len(found) == 1:
        return str(found[0])
    listed = first_few(found, _LISTED)
    if not found:
        subject = (
            f"{path} ({start.type_name}) is not a torch module, and" if path else "the snapshot"
        )
        raise inspection.PathError(
            f"{subject} holds no torch module: snapshot.arrays and a plain export give the arrays"
        )
    problem = f"{path} ({start.type_name}) is not a torch module"
    problem = problem if path else f"the snapshot has {len(found):,} torch modules"
    raise inspection.PathError(f"{problem}. Name one of these with select= (--path): {listed}")
