"""A policy that is not built: encoded, with its bytes in Ray's object store."""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import ray

from snapshot.codec import Frozen, MemoryReader, freeze
from snapshot.codec.types.rng import capture_globals, restore_globals
from snapshot.core import paths
from snapshot.core.deadline import TIMEOUT
from snapshot.errors import (
    BusyError,
    Problem,
    SnapshotWarning,
    UnserializableError,
    describe_problems,
)
from snapshot.population.policies.fastpath.digest import ContentDigest
from snapshot.population.policies.fastpath.eligible import scan_if_eligible
from snapshot.population.policies.fastpath.structure import Scan
from snapshot.population.policies.fastpath.template import template_for
from snapshot.population.policies.ownership import ReachableObjects

_NO_BYTES = MemoryReader([])
_NEVER_DRAW = "snapshot.torch:"
"""Rules that most policies use, and for which the generators need not be guarded."""


class Stash:
    """One encoded policy. Its blobs are in the object store, and the rest of it is here."""

    def __init__(self, frozen: Frozen, weight_shapes: str | None) -> None:
        self.weight_shapes = weight_shapes
        """A hash of them, in a map that swaps."""
        self.digest: ContentDigest | None = None
        """Only of a policy that was eligible for the fast path."""
        self.digest_is_final = False
        """If not, the next decode takes the digest again: a decoded policy differs from its
        original in details such as the order of attributes."""
        self._sizes = frozen.reader.sizes
        self._ref = ray.put(frozen.reader)
        # The rest stays here: through Ray, classes of the main script would be copied each time.
        self._metadata = replace(frozen, reader=_NO_BYTES)

    @classmethod
    def of(cls, key: Hashable, policy: object, scan: Scan | None, shapes: str | None) -> Self:
        if scan and not scan.borrows and (template := template_for(scan.structure)):
            stash = cls(template.freeze(scan), shapes)
            stash.digest = ContentDigest.at(scan, template.blobs)
            return stash
        frozen = freeze(policy, strict=False, share=True)
        if frozen.problems:
            error = UnserializableError(_under(key, problem) for problem in frozen.problems)
            error.add_note(f"The PolicyMap could not stash {key!r}, and is as it was.")
            raise error
        if frozen.losses:
            losses = [_under(key, loss) for loss in frozen.losses]
            warnings.warn(describe_problems(losses, "cannot be stashed whole"), SnapshotWarning, 2)
        stash = cls(frozen, shapes)
        stash.digest = ContentDigest.of(scan, frozen.reader) if scan else None
        return stash

    def read(self) -> MemoryReader:
        try:
            return ray.get(self._ref, timeout=TIMEOUT.get())
        except ray.exceptions.GetTimeoutError:
            message = f"Ray's object store gave no stashed policy within {TIMEOUT.get()} s"
            raise BusyError(message) from None

    def holds(self, scan: Scan | None) -> bool:
        """Whether this is still a true copy of the scanned policy."""
        return bool(scan and self.digest and self.digest.matches(scan))

    def thaw(self, **options: Any) -> Any:
        frozen = replace(self._metadata, reader=self.read())
        # A factory draws first weights, which a policy that had stayed built would not have done.
        may_draw = any(not key.startswith(_NEVER_DRAW) for key, *_ in frozen.header["rules"])
        generators = capture_globals() if may_draw else None
        try:
            policy = frozen.thaw(**options)
        finally:
            if generators is not None:
                restore_globals(generators)
        ReachableObjects(policy).mark_decoded()
        return policy

    def build(self) -> Any:
        digest = self.digest
        if digest and digest.blobs is not None and (template := template_for(digest.structure)):
            return template.build(digest, self.read())
        policy = self.thaw()
        if not self.digest_is_final:
            scan = scan_if_eligible(policy)
            self.digest = ContentDigest.of(scan, self.read()) if scan else None
            self.digest_is_final = True
        return policy


class StashExporter:
    """Presents stashes to one save, which fetches them one at a time as it writes.

    Fetching them all beforehand would bring back everything that the object store has spilled.
    """

    def __init__(self) -> None:
        self._last: tuple[Stash, MemoryReader] | None = None
        self._headers: dict[str, dict[str, Any]] = {}

    def frozen(self, stash: Stash) -> Frozen:
        reader: Any = _LazyReader(self, stash)
        # Equal headers that are one object are written once.
        header = self._headers.setdefault(repr(stash._metadata.header), stash._metadata.header)
        return replace(stash._metadata, reader=reader, header=header)

    def read(self, stash: Stash) -> MemoryReader:
        last = self._last
        if last is None or last[0] is not stash:
            last = self._last = (stash, stash.read())
        return last[1]


@dataclass(frozen=True)
class _LazyReader:
    """Stands for the reader of a stash, and gets nothing from the object store itself."""

    exporter: StashExporter
    stash: Stash

    @property
    def sizes(self) -> list[int]:
        return self.stash._sizes

    def blob(self, number: int) -> "_LazyBlob":
        return _LazyBlob(self, number, self.sizes[number])


@dataclass(frozen=True, slots=True)
class _LazyBlob:
    """A blob of a stash, got from the object store when the save writes it."""

    reader: _LazyReader
    number: int
    nbytes: int

    def pieces(self) -> Iterator[memoryview]:
        yield self.reader.exporter.read(self.reader.stash).blob(self.number)


def _under(key: Hashable, problem: Problem) -> Problem:
    return replace(problem, path=paths.join(f"[{key!r}]", problem.path))
