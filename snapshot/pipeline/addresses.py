"""Reads `runs/a`, `runs/a@50` and `runs/a@best`, for Python and for the command line alike."""

import errno
import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from snapshot.core import location, redirection
from snapshot.errors import SnapshotWarning
from snapshot.pipeline.info import catalog_of
from snapshot.storage import Location, Repository, Retention, StoredSnapshot, open_snapshot
from snapshot.storage.backends.by_scheme import backend_around

_STEP = re.compile(r"(?P<store>.+)@(?P<step>\d+)", re.DOTALL)
# A metadata key may have slashes, as `eval/reward` does.
_BEST = re.compile(r"(?P<store>.+)@best(?::(?P<key>.+?)(?::(?P<mode>min|max))?)?", re.DOTALL)
_OTHER = re.compile(r"(?P<store>.+)@[^@/]*", re.DOTALL)
_KEYS_LISTED = 12


@dataclass(frozen=True)
class Best:
    """`@best:KEY`, `@best:KEY:min`, or with no key the store's own `keep_best` rule."""

    key: str | None = None
    mode: str | None = None
    """By default as `keep_best` has ranked that key, or else `max`."""


@dataclass(frozen=True)
class Address:
    """A file or a store, and which of the store's snapshots is meant."""

    place: str
    """An absolute path or a URL."""
    which: int | Best | None = None
    """A step, the best snapshot, or with `None` the newest."""

    @classmethod
    def parse(cls, path: Location) -> Self:
        """A file, a folder or a prefix that has the very name wins over what follows an `@`."""
        whole, text = _place(path), os.fsdecode(path)
        match = _BEST.fullmatch(text) or _STEP.fullmatch(text) or _OTHER.fullmatch(text)
        if match is None or os.path.lexists(whole):
            return cls(whole)
        if match.re is _OTHER:
            if not location.split_url(whole)[0] and os.path.exists(_place(match["store"])):
                reason = "No such snapshot: after @ comes best, or a step as a whole number from 0"
                raise FileNotFoundError(errno.ENOENT, reason, text)
            return cls(whole)
        if _is_in_bucket(whole):
            return cls(whole)
        if match.re is _STEP:
            return cls(_place(match["store"]), int(match["step"]))
        return cls(_place(match["store"]), Best(match["key"], match["mode"]))

    def open(self) -> StoredSnapshot:
        if self.which is None:
            return open_snapshot(self.place)
        if isinstance(self.which, Best):
            return _open_best(self.place, self.which)
        try:
            return open_snapshot(self.place, self.which)
        except FileNotFoundError as error:
            if os.path.isfile(self.place):
                raise
            raise _with_neighbours(error, Repository(self.place), self.which) from None


def open_in(repository: Repository, step: int | None, id: int | None) -> StoredSnapshot:
    """As `Repository.open`, and a missing step names its neighbours."""
    try:
        return repository.open(step, id)
    except FileNotFoundError as error:
        if step is None:
            raise
        raise _with_neighbours(error, repository, step) from None


def check_not_a_name(place: str, step: object) -> None:
    """What follows the `@` of a name, such as `best`, is easily given in place of a step."""
    if isinstance(step, str) and _BEST.fullmatch(name := f"{place}@{step.removeprefix('@')}"):
        raise TypeError(
            f"step must be an integer, not {step!r}: for the best snapshot, call "
            f"snapshot.load({name!r})"
        )


def stores_inside(folder: str) -> list[str]:
    """The names of the stores in a local folder that is not a store itself."""
    with suppress(OSError):
        if os.path.isdir(folder) and Repository(folder).is_empty():
            inside = sorted(entry.path for entry in os.scandir(folder) if entry.is_dir())
            return [os.path.basename(each) for each in inside if _is_store(each)]
    return []


def _is_store(folder: str) -> bool:
    with suppress(OSError):
        return not Repository(folder).is_empty()
    return False


def warn_if_hiding(path: Location, kind: str, advice: str) -> None:
    """For a `kind` of thing that is to be made at `path`, which may name a store's snapshot."""
    if "@" not in os.fsdecode(path):
        return
    with suppress(OSError):  # The right to write is enough for a save.
        address = Address.parse(path)
        if address.which is not None and Repository(address.place).newest_id():
            warnings.warn(
                f"{os.fsdecode(path)} is taken as the name of a new {kind}. Once that exists, the "
                f"name no longer means a snapshot of the store {address.place}. {advice}",
                SnapshotWarning,
                stacklevel=3,
            )


def _place(path: Location) -> str:
    return redirection.of_snapshot(location.resolve(path))


def _is_in_bucket(place: str) -> bool:
    """Whether it is the URL of an object, or of a prefix that has any."""
    if not location.split_url(place)[0]:
        return False
    folder, name = backend_around(place)
    # A policy that grants one store may hide what lies beside it.
    with suppress(PermissionError):
        if folder.size(name):
            return True
    with suppress(PermissionError):
        return bool(folder.list(name))
    return False


def _with_neighbours(error: FileNotFoundError, repository: Repository, step: int) -> OSError:
    snapshots, lineage = repository.list(abandoned=True), repository.lineage()
    steps = {each.step or 0 for each in snapshots if not lineage.is_abandoned(each.id)}
    below = max((each for each in steps if each < step), default=None)
    above = min((each for each in steps if each > step), default=None)
    nearest = [str(each) for each in (below, above) if each is not None]
    if not nearest:
        return error
    reason = f"{error.strerror}; the nearest {'steps are' if nearest[1:] else 'step is'} "
    reason += " and ".join(nearest)
    if ids := [s.id for s in snapshots if s.step == step and lineage.is_abandoned(s.id)]:
        reason += f". A rewind abandoned step {step}, which is still there under the id {ids[-1]}"
    return FileNotFoundError(errno.ENOENT, reason, error.filename)


def _ranking(snapshots: Sequence[StoredSnapshot], best: Best) -> tuple[str, str] | None:
    """The key and the mode. What `best` leaves open comes from the newest rule that fits."""
    if best.key and best.mode:
        return best.key, best.mode
    recorded = filter(None, (catalog_of(each).ranking for each in reversed(snapshots)))
    fitting = (rule for rule in recorded if best.key in (None, rule[0]))
    return next(fitting, (best.key, "max") if best.key else None)


def _open_best(place: str, best: Best) -> StoredSnapshot:
    """Ranks as `keep_best` does: of equals the later, and never an abandoned snapshot."""
    snapshots = [] if os.path.isfile(place) else Repository(place).list()
    if not snapshots:
        open_snapshot(place)  # It says why there is nothing.
        raise FileNotFoundError(errno.ENOENT, "Not a store with snapshots for @best to rank", place)
    ranking = _ranking(snapshots, best)
    if ranking is None:
        reason = (
            "No snapshot of this store records a keep_best rule, so name the key to rank by, as "
            "in @best:KEY or @best:KEY:min"
        )
    else:
        rule = Retention(keep_best=(ranking[0], 1, ranking[1]))
        scores = {each.id: rule.score(each.metadata) for each in snapshots}
        if ranked := [each for each in snapshots if scores[each.id] is not None]:
            return max(ranked, key=lambda each: (scores[each.id], each.id))
        reason = f"No snapshot of this store has a number under {ranking[0]!r} in its metadata"
    pairs = (pair for each in snapshots for pair in each.metadata.items())
    keys = list({repr(key): None for key, value in pairs if isinstance(value, int | float)})
    known = ", ".join(keys[:_KEYS_LISTED]) or "none, so pass metadata= to each save"
    raise FileNotFoundError(errno.ENOENT, f"{reason}. Keys with numbers: {known}", place)
