"""Finds a sharded module on the other ranks: among a snapshot's actors, or in other snapshots."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from snapshot import inspection
from snapshot.core import paths, process_groups
from snapshot.core.catalog import Kind
from snapshot.errors import ROOT, RestoreError
from snapshot.inspection import shards
from snapshot.inspection.state_dicts import Keys
from snapshot.pipeline.parsing import parse
from snapshot.storage import Repository, StoredSnapshot


class OtherRanks:
    """Each has the module at the same path within its own process."""

    def __init__(
        self,
        stored: StoredSnapshot,
        others: Sequence[StoredSnapshot],
        root: inspection.Value,
        path: str,
    ) -> None:
        for other in others:
            if other.step != stored.step:
                raise RestoreError(
                    f"{other.location} is of step {other.step}, and {stored.location} of step "
                    f"{stored.step}: name the same step of each rank's store, as in run@50"
                )
        self._stored, self._others, self._root, self._path = stored, others, root, path

    def module_of(self, rank: int) -> inspection.Description:
        found = self._of_actor(rank) or self._given.get(rank) or self._of_train(rank)
        if found is None:
            raise RestoreError(
                f"{self._path or ROOT} is sharded, and the snapshot lacks rank {rank}. Save the "
                "actors of all ranks together, or name the snapshots that the other ranks have "
                "saved with shards= (--shard)"
            )
        return found

    def _of_actor(self, rank: int) -> inspection.Description | None:
        parts, (own, inner) = self._root.part.parts, self._last_actor
        for number, node in enumerate(parts.catalog.nodes if own else ()):
            theirs = node.settings.get(process_groups.KEY)
            if own and theirs and (theirs.get("id"), theirs.get("rank")) == (own.get("id"), rank):
                return self._module(parts.root(number), inner, node.path)
        return None

    @cached_property
    def _last_actor(self) -> tuple[process_groups.Membership | None, str]:
        """The process group of the last actor on the path, and the rest of the path."""
        steps, nodes = paths.parse(self._path), self._root.part.parts.catalog.nodes
        value, group, start = self._root, None, 0
        for count in range(len(steps) + 1):
            value = inspection.find(value, paths.format(steps[max(count - 1, 0) : count]))[1]
            number = inspection.describe(value).node
            if number is not None and nodes[number].kind is Kind.ACTOR:
                group, start = nodes[number].settings.get(process_groups.KEY), count
        return group, paths.format(steps[start:])

    @cached_property
    def _given(self) -> dict[int | None, inspection.Description]:
        """Only its shards tell which rank has saved a snapshot."""
        modules: dict[int | None, inspection.Description] = {}
        for other in self._others:
            module = self._module(parse(other).root(), self._path, other.location)
            rank = shards.rank_of(Keys(module, unwrap=True).values.values())
            if rank is not None and rank in modules:
                raise RestoreError(f"{other.location} is the second snapshot of rank {rank}")
            modules[rank] = module
        return modules

    def _of_train(self, rank: int) -> inspection.Description | None:
        """A checkpoint of `snapshot.train` is a store whose labels are the ranks."""
        labels = self._stored.metadata or {}
        if {"world_size", "steps_done", "process_group"} <= labels.keys():
            with suppress(FileNotFoundError):
                other = Repository(self._stored.origin.backend.locate()).open(rank)
                if (other.metadata or {}).get("steps_done") == labels["steps_done"]:
                    return self._module(parse(other).root(), self._path, other.location)
        return None

    def _module(self, root: inspection.Value, path: str, owner: str) -> inspection.Description:
        try:
            return inspection.describe(inspection.find(root, path)[1])
        except inspection.PathError:
            raise RestoreError(
                f"{self._path or ROOT} is sharded, and {owner or ROOT} has nothing at {path}: "
                "select the module by a path that is the same on every rank"
            ) from None
