"""The folder through which `snapshot rehearse` and the processes of its command talk."""

import json
import os
import threading
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from snapshot.core.location import split_url

VARIABLE = "SNAPSHOT_REHEARSAL"
"""Names the folder. It is the same for all runs, so a path that gets into the state is too."""


@dataclass(frozen=True)
class RunPlan:
    """What one run of the command is to do."""

    at: int
    """The save after which a run may be killed. Every run makes the same saves up to it."""
    steps: int | None = None
    kill: int | None = None
    """The save after which this run is killed."""
    sources: list[str] = field(default_factory=list)
    """The places that the script only reads, as for a warm start."""


class Deed(StrEnum):
    """What a script can do with a store."""

    OPENED = "opened"
    READ = "read"
    LISTED = "listed"
    MISSED = "missed"
    """A load found nothing."""
    LOADED = "loaded"
    LOAD_FAILED = "load-failed"
    LOOPED = "looped"
    SAVED = "saved"
    HALTED = "halted"
    """The process that saved now waits to be killed."""


class JournalEntry(NamedTuple):
    """One line of the journal."""

    deed: Deed
    place: str
    """In the scratch folder."""
    steps: int = 0
    """For a save of a loop, the steps since the one before."""
    error: str = ""


class RehearsalFolder:
    """The plan, the scratch stores, and a journal of what the script has done with them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stores = path / "stores"
        self.entries: list[JournalEntry] = []
        self.places: defaultdict[Deed, set[str]] = defaultdict(set)
        self._saves: Counter[str] = Counter()
        self._steps = self._bytes_read = 0
        self._reading = threading.Lock()

    def write_plan(self, plan: RunPlan) -> None:
        self.stores.mkdir(parents=True, exist_ok=True)
        (self.path / "journal").touch()
        (self.path / "plan").write_text(json.dumps(asdict(plan)))

    def read_plan(self) -> RunPlan:
        return RunPlan(**json.loads((self.path / "plan").read_text()))

    def scratch(self, place: str) -> str:
        """What stands in for a resolved path or URL."""
        if self.holds(place):
            return place
        scheme, rest = split_url(place)
        names = (rest if scheme else os.path.realpath(place)).split("/")
        inside = ("%2E%2E" if name == ".." else name for name in names)
        return str(self.stores.joinpath(scheme or "local", *inside))

    def original(self, scratch: str) -> str:
        scheme, *names = Path(scratch).relative_to(self.stores).parts
        return ("/" if scheme == "local" else f"{scheme}://") + "/".join(names)

    def holds(self, place: str) -> bool:
        return Path(place).is_relative_to(self.stores)

    def copy_at(self, save: int) -> Path:
        """Where the stores are kept as they were after that save, out of retention's reach."""
        return self.path / f"save-{save}"

    def note(self, deed: Deed, place: str, steps: int = 0, error: str = "") -> None:
        with open(self.path / "journal", "ab", buffering=0) as journal:
            journal.write(json.dumps([deed, place, steps, error]).encode() + b"\n")
        self.catch_up()

    def catch_up(self) -> None:
        """Take in what any process has noted since the last call."""
        with self._reading, open(self.path / "journal", "rb") as journal:
            journal.seek(self._bytes_read)
            for line in journal.read().split(b"\n")[:-1]:
                self._bytes_read += len(line) + 1
                deed, *rest = json.loads(line)
                entry = JournalEntry(Deed(deed), *rest)
                self.entries.append(entry)
                self.places[entry.deed].add(entry.place)
                self._saves[entry.place] += entry.deed is Deed.SAVED
                self._steps += entry.steps

    @property
    def main_stores(self) -> set[str]:
        """Those that a resume goes on from, unlike one that only collects the best models."""
        return self.places[Deed.LOOPED] or self.places[Deed.READ] or self.places[Deed.SAVED]

    @property
    def saves(self) -> int:
        return sum(self._saves[place] for place in self.main_stores)

    @property
    def steps(self) -> int:
        """How many are saved. In a script without `steps` or `range`, each save is one."""
        return self._steps if self.places[Deed.LOOPED] else self.saves
