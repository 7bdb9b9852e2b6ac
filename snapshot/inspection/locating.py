"""Finds the paths of values in a stream that has just been written, for a save's reports.

The paths come from the stream and not from the live objects, so each one selects its own value.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from snapshot._native import Term
from snapshot.errors import CorruptError
from snapshot.inspection.lookup import LazyPath
from snapshot.inspection.members import describe, unnamed_members
from snapshot.inspection.streams import (
    FROZEN_EXTERNALS,
    ParsedStream,
    Value,
    parse_alone,
)
from snapshot.storage import Blob, blob_size


class PathFinder:
    """Answers for one encoded graph. A report never fails for want of a path."""

    def __init__(self, blobs: Sequence[Blob], header: Mapping[str, Any]) -> None:
        self._reader: Any = _BlobsInMemory(blobs)
        self._header = header

    def of_externals(self, count: int) -> list[str]:
        """A different path for each external, by its number."""
        found = {}
        with suppress(CorruptError):
            part = self.parsed
            calls = part.terms.calls(part.terms.root(), ["external"], [], {})
            numbers = {call.id: part.arguments(call)[0] for call in calls if call.constructor}
            found = {numbers[id]: path for id, path in self._search(numbers).items()}
        return [found.get(number, f"[<external {number}>]") for number in range(count)]

    def of_memoized(self, indices: Sequence[int | None]) -> list[str]:
        """By their numbers in the pickler's memo."""
        with suppress(CorruptError):
            ids = [None if at is None else self.parsed.terms.memoized(at) for at in indices]
            found = self._search(id for id in ids if id is not None)
            return ["" if id is None else found.get(id, "") for id in ids]
        return [""] * len(indices)

    @cached_property
    def parsed(self) -> ParsedStream:
        return parse_alone(self._header, self._reader)

    def _search(self, targets: Iterable[int]) -> dict[int, str]:
        """Breadth first, and through unnamed members only for what has no other way to it."""
        wanted, found = set(targets), {}
        unseen = set(self.parsed.terms.holders(list(wanted)))
        pending: deque[tuple[LazyPath, Term]] = deque()
        entered: deque[tuple[LazyPath, Term]] = deque()

        def reach(path: LazyPath, members: Iterable[tuple[str, Any]]) -> None:
            for step, term in members:
                if type(term) is Term and term.id in unseen:
                    unseen.remove(term.id)
                    pending.append((path.then(step), term))
                    if term.id in wanted:
                        found[term.id] = str(pending[-1][0])

        reach(LazyPath(), [("", self.parsed.root.term)])
        while len(found) < len(wanted) and (pending or entered):
            is_first_visit = bool(pending)
            path, term = (pending or entered).popleft()
            if is_first_visit:
                entered.append((path, term))
            with suppress(CorruptError):  # A refused value may stand where a dtype should.
                reach(path, self._members(term, named=is_first_visit))
        return found

    def _members(self, term: Term, named: bool) -> Iterator[tuple[str, Any]]:
        part = self.parsed
        if term.constructor == "same":
            yield "", part.arguments(term)[0]
        elif term.kind == "persistent":  # It stands for a container that kept changing.
            yield "", part.operands(part.operands(term)[0])[0]
        elif term.constructor == "frozen":
            *_, inner = part.arguments(term)[:FROZEN_EXTERNALS]
            externals = part.arguments(term)[FROZEN_EXTERNALS:]
            for path, external in zip(part.plain(inner), externals, strict=False):
                yield path if path[:1] in ("", "[") else f".{path}", external
        elif term.constructor != "external":
            holder = describe(Value(part, term))
            if named:
                yield from ((step, value.term) for step, value in holder.members())
            else:
                yield from unnamed_members(holder).items()


class _BlobsInMemory:
    """As much of a reader as a parse needs."""

    def __init__(self, blobs: Sequence[Blob]) -> None:
        self._blobs: Sequence[Any] = blobs

    @cached_property
    def sizes(self) -> list[int]:
        return list(map(blob_size, self._blobs))

    def read_bytes(self, index: int) -> bytes:
        return bytes(self._blobs[index])
