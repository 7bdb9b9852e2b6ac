"""A store's newest snapshots, for a notebook and for IPython.

Showing a value must be harmless. So this only reads, waits for no save, gives up on slow storage,
and turns a failure into a note.
"""

from concurrent import futures
from dataclasses import dataclass, field

from snapshot.core import amounts
from snapshot.core.log import visible
from snapshot.errors import CorruptError, tabulate
from snapshot.pipeline import display
from snapshot.pipeline.info import SnapshotInfo
from snapshot.storage import Repository
from snapshot.storage.backends.base import in_thread

_SECONDS = 2.0
_HEADINGS = ("id", "step", "created (UTC)", "size", "written", "actors", "warnings", "metadata")


@dataclass(frozen=True)
class _Listing:
    note: str
    rows: list[tuple[str, ...]] = field(default_factory=list)


def as_html(title: str, repository: Repository) -> str:
    listing = _listing(repository)
    note = f"<p>{display.escaped(listing.note)}</p>"
    return display.block(title, note, display.table(_HEADINGS, listing.rows))


def as_text(title: str, repository: Repository) -> str:
    listing = _listing(repository)
    rows = [list(map(visible, row)) for row in listing.rows]
    table = f"\n{tabulate([_HEADINGS, *rows])}" if rows else ""
    return f"{title}: {visible(listing.note)}{table}"


def _listing(repository: Repository) -> _Listing:
    reading = in_thread(lambda: _read(repository))
    if not futures.wait([reading], _SECONDS).done:
        return _Listing(f"no answer within {_SECONDS:g} s; list() waits longer")
    error = reading.exception()
    return reading.result() if error is None else _Listing(f"cannot be listed: {error}")


def _read(repository: Repository) -> _Listing:
    ids = repository.history()
    if not ids:
        return _Listing("no snapshots" if repository.is_empty() else "its manifests are missing")
    more = f", of which the newest {display.ROWS} are" if len(ids) > display.ROWS else ""
    note = amounts.counted(len(ids), "snapshot") + more + " shown" * bool(more)
    return _Listing(note, [_row(repository, id) for id in ids[-display.ROWS :]])


def _row(repository: Repository, id: int) -> tuple[str, ...]:
    try:
        info = SnapshotInfo.of(repository.open_id(id))
    except (CorruptError, FileNotFoundError) as error:
        state = "damaged" if isinstance(error, CorruptError) else "just pruned"
        return str(id), "", state, *[""] * (len(_HEADINGS) - 3)
    sizes = map(amounts.size, (info.total_bytes, info.written_bytes))
    counts = map(str, (len(info.actors), len(display.warnings_of(info))))
    return (
        str(id),
        str(info.step),
        display.created(info),
        *sizes,
        *counts,
        display.pairs(info.metadata),
    )
