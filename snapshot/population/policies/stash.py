"""A policy that is not built: encoded, with its bytes in Ray's object store."""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import ray

from registry import products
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
from snapshot.population.policies.fingerprint import fingerprint
from snapshot.population.policies.likeness import Likeness
from snapshot.population.policies.mould import mould_for
from snapshot.population.policies.ownership import Parts
from snapshot.population.policies.survey import Survey, survey

_NO_BYTES = MemoryReader([])
_NEVER_DRAW = "snapshot.torch:"
"""Rules that most policies use, and for which the generators need not be guarded."""


class Stash:
    def __init__(self, frozen: Frozen, structure: str | None, appearance: str | None) -> None:
        self.structure = structure
        """`Parts.structure` of the policy, in a map that swaps."""
        self.appearance = appearance
        """Its fingerprint, if besides that a recipe built it."""
        self.likeness: Likeness | None = None
        self.is_of_a_copy = False
        """Whether the policy that is remembered had itself been through a stash."""
        self._sizes = frozen.reader.sizes
        self._ref = ray.put(frozen.reader)
        # The rest stays here: through Ray, classes of the main script would be copied each time.
        self._shell = replace(frozen, reader=_NO_BYTES)

    @classmethod
    def of(cls, key: Hashable, policy: object, seen: Survey | None, structure: str | None) -> Self:
        if seen and not seen.borrows and (mould := mould_for(seen.outline)):
            stash = cls(mould.freeze(seen), structure, None)
            stash.likeness = Likeness.at(seen, mould.blobs)
            return stash
        frozen = freeze(policy, strict=False, share=True)
        if frozen.problems:
            error = UnserializableError(_under(key, problem) for problem in frozen.problems)
            error.add_note(f"The PolicyMap could not stash {key!r}, and is as it was.")
            raise error
        if frozen.losses:
            losses = [_under(key, loss) for loss in frozen.losses]
            warnings.warn(describe_problems(losses, "cannot be stashed whole"), SnapshotWarning, 2)
        stash = cls(frozen, structure, None)
        stash._remember(policy, seen, frozen.reader)
        return stash

    def read(self) -> MemoryReader:
        try:
            return ray.get(self._ref, timeout=TIMEOUT.get())
        except ray.exceptions.GetTimeoutError:
            message = f"Ray's object store gave no stashed policy within {TIMEOUT.get()} s"
            raise BusyError(message) from None

    def holds(self, seen: Survey | None) -> bool:
        """Whether this is still a true copy of the surveyed policy."""
        return bool(seen and self.likeness and self.likeness.matches(seen))

    def fits(self, seen: Survey | None) -> bool:
        """Whether this and the surveyed policy differ only in scalars and the bytes of tensors."""
        return bool(seen and self.likeness and self.likeness.fits(seen))

    def looks_like(self, policy: object) -> bool:
        return self.appearance is not None and self.appearance == fingerprint(policy)

    def thaw(self, **options: Any) -> Any:
        frozen = replace(self._shell, reader=self.read())
        # A factory draws first weights, which a policy that had stayed built would not have done.
        may_draw = any(not key.startswith(_NEVER_DRAW) for key, *_ in frozen.header["rules"])
        generators = capture_globals() if may_draw else None
        try:
            policy = frozen.thaw(**options)
        finally:
            if generators is not None:
                restore_globals(generators)
        Parts(policy).claim_memory()
        return policy

    def build(self) -> Any:
        likeness = self.likeness
        if likeness and likeness.blobs is not None and (mould := mould_for(likeness.outline)):
            return mould.build(likeness, self.read())
        policy = self.thaw()
        if not self.is_of_a_copy:
            # A copy differs from its original in trifles, such as the order of attributes.
            self._remember(policy, survey(policy), self.read())
            self.is_of_a_copy = True
        return policy

    def _remember(self, policy: object, seen: Survey | None, reader: MemoryReader) -> None:
        self.likeness = None if seen is None else Likeness.of(seen, reader)
        if self.structure is not None and products.origin_of(policy) is not None:
            self.appearance = fingerprint(policy)


class Shelf:
    """Presents stashes to one save, which fetches them one at a time as it writes.

    Fetching them all beforehand would bring back everything that the object store has spilled.
    """

    def __init__(self) -> None:
        self._last: tuple[Stash, MemoryReader] | None = None
        self._headers: dict[str, dict[str, Any]] = {}

    def frozen(self, stash: Stash) -> Frozen:
        reader: Any = _LazyReader(self, stash)
        # Equal headers that are one object are written once.
        header = self._headers.setdefault(repr(stash._shell.header), stash._shell.header)
        return replace(stash._shell, reader=reader, header=header)

    def read(self, stash: Stash) -> MemoryReader:
        last = self._last
        if last is None or last[0] is not stash:
            last = self._last = (stash, stash.read())
        return last[1]


@dataclass(frozen=True)
class _LazyReader:
    shelf: Shelf
    stash: Stash

    @property
    def sizes(self) -> list[int]:
        return self.stash._sizes

    def blob(self, number: int) -> "_LazyBlob":
        return _LazyBlob(self, number, self.sizes[number])


@dataclass(frozen=True, slots=True)
class _LazyBlob:
    reader: _LazyReader
    number: int
    nbytes: int

    def pieces(self) -> Iterator[memoryview]:
        yield self.reader.shelf.read(self.reader.stash).blob(self.number)


def _under(key: Hashable, problem: Problem) -> Problem:
    return replace(problem, path=paths.join(f"[{key!r}]", problem.path))
