"""Which snapshots a store keeps."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from snapshot.core.validate import whole
from snapshot.storage.format.lineage import Lineage


@dataclass(frozen=True)
class RetentionEntry:
    """What retention needs to know of a snapshot."""

    id: int
    step: int | None
    metadata: Mapping[str, Any]
    manifest_bytes: int
    packs: Mapping[str, int]
    """Sizes, by name."""
    lineage: Lineage = field(default_factory=Lineage)


@dataclass(frozen=True)
class Retention:
    """A snapshot stays if any `keep_` rule wants it; then `max_bytes` caps what those leave."""

    keep_last: int | None = None
    keep_every: int | None = None
    keep_best: tuple[str, int] | tuple[str, int, str] | None = None
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        for name in ("keep_last", "keep_every", "max_bytes"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _positive(name, value))
        if self.keep_best is not None:
            object.__setattr__(self, "keep_best", _check_best(self.keep_best))

    @property
    def keeps_all(self) -> bool:
        return self == Retention()

    def score(self, metadata: Mapping[str, Any]) -> float | None:
        """Higher is better. `None` where `keep_best` has no number to go by."""
        value = metadata.get(self.keep_best[0]) if self.keep_best else None
        if not self.keep_best or not isinstance(value, int | float) or math.isnan(value):
            return None
        return -value if self.keep_best[-1] == "min" else value

    def select(self, entries: Sequence[RetentionEntry], lineage: Lineage | None = None) -> set[int]:
        """The ids to keep, of entries that are sorted oldest first."""
        lineage = lineage or Lineage()
        ids = {entry.id for entry in entries}
        originals = {id: copy for id, copy in lineage.copies.items() if {id, copy} <= ids}
        abandoned = set(filter(lineage.is_abandoned, ids))
        history = [e for e in entries if e.id not in abandoned and e.id not in originals]
        best = self._best(history)
        if self.keep_last or self.keep_every or self.keep_best:
            kept = {entry.id for entry in history[-(self.keep_last or 1) :]}
            kept |= self._multiples(history) | set(best)
        else:
            kept = {entry.id for entry in history}
        first_to_go = [*sorted(abandoned), *sorted(kept.difference(best)), *reversed(best)]
        kept |= abandoned
        if self.max_bytes is not None:
            _shrink(kept, entries, first_to_go, self.max_bytes)
        # The original of a rewind's copy holds the same packs, and stays for as long.
        for id in sorted(originals, reverse=True):
            if originals[id] in kept:
                kept.add(id)
        return kept

    def _multiples(self, entries: Sequence[RetentionEntry]) -> set[int]:
        if not (every := self.keep_every):
            return set()
        # A label used twice means its later snapshot.
        latest = {e.step: e.id for e in entries if e.step is not None and e.step % every == 0}
        return set(latest.values())

    def _best(self, entries: Sequence[RetentionEntry]) -> list[int]:
        """The best first, and of equals the later."""
        if not self.keep_best:
            return []
        scored = [(s, e.id) for e in entries if (s := self.score(e.metadata)) is not None]
        return [id for _, id in heapq.nlargest(self.keep_best[1], scored)]


def _shrink(
    kept: set[int], entries: Sequence[RetentionEntry], first_to_go: list[int], max_bytes: int
) -> None:
    """Drop them in that order until the rest fit, but never the newest."""
    by_id = {entry.id: entry for entry in entries if entry.id in kept}
    users = Counter(name for entry in by_id.values() for name in entry.packs)
    sizes = {name: size for entry in by_id.values() for name, size in entry.packs.items()}
    total = sum(sizes.values()) + sum(entry.manifest_bytes for entry in by_id.values())
    for id in first_to_go:
        if total <= max_bytes:
            return
        if id != entries[-1].id:
            entry = by_id[id]
            kept.remove(id)
            users.subtract(entry.packs.keys())
            total -= entry.manifest_bytes + sum(sizes[n] for n in entry.packs if not users[n])


def _positive(name: str, value: Any) -> int:
    is_whole_float = isinstance(value, float) and value.is_integer()  # max_bytes=50e9
    return whole(name, int(value) if is_whole_float else value, least=1)


def _check_best(rule: object) -> tuple[str, int, str]:
    if not isinstance(rule, tuple | list) or len(rule) not in (2, 3) or type(rule[0]) is not str:
        raise TypeError(f'keep_best must be like ("reward", 2) or ("loss", 2, "min"), not {rule!r}')
    key, count, mode = (*rule, "max")[:3]
    if mode not in ("max", "min"):
        raise ValueError(f'the mode of keep_best must be "max" or "min", not {mode!r}')
    return key, _positive("the count of keep_best", count), mode
