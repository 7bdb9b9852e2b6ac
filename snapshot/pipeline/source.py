"""What a load reads from, and the options that it was given."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Protocol, Self

from snapshot.core.catalog import Catalog
from snapshot.core.deadline import DEFAULT_TIMEOUT, Deadline
from snapshot.core.reseeding import check_seed
from snapshot.errors import Notice
from snapshot.pipeline.info import ActorInfo, catalog_of
from snapshot.program.restoring import Destination
from snapshot.storage import Repository, Retention, StoredSnapshot, Vanished, open_snapshot


class Resume(Protocol):
    """The run that a load resumes."""

    def destination(self, source: "LoadSource") -> Destination:
        """What a load of that snapshot fills."""

    def notify(self, notices: list[Notice]) -> None:
        """Warn now, and record them in the run's later snapshots."""


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """The keywords of `snapshot.load`, which describes them."""

    select: str | None = None
    into: Any = field(default=None, repr=False)
    renames: Mapping[str, Any] | None = None
    actor_options: Mapping[str, Any] | Callable[[ActorInfo], Mapping[str, Any]] | None = None
    map_location: Any = None
    restore_rng: bool = True
    reseed: int | None = None
    preload: bool = False
    timeout: float | None = DEFAULT_TIMEOUT
    resume: Resume | None = field(default=None, metadata={"private": True})
    """Set by `load_or` and `range`: the loading process is the one that goes on with the run."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        public = [each.name for each in fields(cls) if not each.metadata]
        if unknown := sorted(keywords.keys() - public):
            known = ", ".join(public)
            raise TypeError(f"unknown load option {unknown[0]!r}: the options are {known}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        Deadline(self.timeout)
        object.__setattr__(self, "reseed", check_seed(self.reseed))
        if not isinstance(self.select, str | None):
            raise TypeError(f"select must be a path such as 'members[3]', not {self.select!r}")
        if not isinstance(self.renames, Mapping | None):
            raise TypeError(f"renames must map old names to new ones, not {self.renames!r}")
        if not (isinstance(self.actor_options, Mapping | None) or callable(self.actor_options)):
            raise TypeError(f"actor_options must be a dict or a function: {self.actor_options!r}")


@dataclass(frozen=True)
class Locator:
    """Enough for another process to open the very same snapshot."""

    path: str
    id: int
    created: datetime

    @classmethod
    def of(cls, path: str, stored: StoredSnapshot) -> Self:
        return cls(path, stored.id, stored.created)

    def open(self) -> StoredSnapshot:
        if os.path.isfile(self.path):
            stored = open_snapshot(self.path)
        else:
            stored = Repository(self.path, Retention()).open_id(self.id)
        if stored.created != self.created:
            raise Vanished(f"the snapshot at {self.path} has been replaced")
        return stored


@dataclass(frozen=True)
class LoadSource:
    """A snapshot, in storage or in memory."""

    catalog: Catalog
    reader: Callable[[int], Any]
    """From the number of a part to its reader."""
    part_sizes: list[int]
    locator: Locator | None = None

    @classmethod
    def of(cls, path: str, stored: StoredSnapshot) -> Self:
        return cls(catalog_of(stored), stored.reader, stored.part_sizes, Locator.of(path, stored))

    def reader_of(self, node: int) -> Any:
        part = self.catalog.nodes[node].part
        assert part is not None
        return self.reader(part)
