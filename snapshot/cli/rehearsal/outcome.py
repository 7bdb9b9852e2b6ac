"""What a rehearsal has found."""

from dataclasses import dataclass, field
from enum import StrEnum

from snapshot.cli.arguments import DIFFERENT, MISTAKE
from snapshot.cli.rehearsal.differences import RunDifference
from snapshot.errors import Problem


class Finding(StrEnum):
    """The one-word answer."""

    EQUAL = "equal"
    RESUME_DIFFERS = "resume-differs"
    NOT_DETERMINISTIC = "not-deterministic"
    HASH_SEED = "hash-seed"
    LOAD_FAILED = "load-failed"
    RESUME_FAILED = "resume-failed"
    STARTED_AFRESH = "started-afresh"
    NOT_REHEARSED = "not-rehearsed"


@dataclass
class RehearsalOutcome:
    """A finding, and the evidence for it."""

    finding: Finding
    message: str
    error: str | None = None
    output: list[str] = field(default_factory=list)
    """The last lines of the run that failed."""
    changes: list[RunDifference] = field(default_factory=list)
    """Two unbroken runs agree on these, and the resumed one does not."""
    varying: list[RunDifference] = field(default_factory=list)
    """Two unbroken runs differ here."""
    ignored: list[RunDifference] = field(default_factory=list)
    """These differ, and are not results."""
    notes: list[str] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    at: int | None = None
    stores: list[str] = field(default_factory=list)

    @property
    def status(self) -> int:
        return {Finding.EQUAL: 0, Finding.NOT_REHEARSED: MISTAKE}.get(self.finding, DIFFERENT)
