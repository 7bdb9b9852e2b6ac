"""The errors and warnings that users catch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

ROOT = "<root>"
"""How messages spell the empty path."""


@dataclass(frozen=True)
class Problem:
    """A value that cannot be saved, or cannot be saved whole."""

    path: str
    """Where the value is, such as `population[3].solver.conn`. Empty for the root."""
    type_name: str
    reason: str
    """What is wrong, and what to do about it."""


@dataclass(frozen=True)
class Notice(Problem):
    """State that a resumed program may lack. It is warned of once, and recorded in the snapshot."""

    name: str
    """Such as `rebound-variable`. The warning starts with it, so that a filter can match it."""
    certain: bool = False
    """Whether it is a `SnapshotWarning`, and not just `SnapshotAdvice`."""

    def __str__(self) -> str:
        kind = f" ({self.type_name})" if self.type_name else ""
        return f"{self.name}: {self.path or ROOT}{kind} {self.reason}"


def tabulate(rows: Iterable[Sequence[str]]) -> str:
    """Lay rows out as indented lines with aligned columns, for the body of a message."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("   ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return "\n".join(f"  {line}" for line in lines)


def describe_problems(problems: Sequence[Problem], verdict: str) -> str:
    """A count and a verdict, then one line for each problem."""
    noun = "value" if len(problems) == 1 else "values"
    rows = ((problem.path or ROOT, problem.type_name, problem.reason) for problem in problems)
    return f"{len(problems)} {noun} {verdict}\n{tabulate(rows)}"


class SnapshotError(Exception):
    """The root of this package's errors."""


class UnserializableError(SnapshotError):
    """Some values cannot be saved. `problems` lists them all, by path."""

    def __init__(self, problems: Iterable[Problem], losses: Iterable[Problem] = ()) -> None:
        self.problems = tuple(problems)
        self.losses = tuple(losses)
        """What the save would have warned of, had it gone on."""
        super().__init__(describe_problems(self.problems, "cannot be saved"))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems, self.losses)


class BusyError(SnapshotError):
    """A save made no progress before its deadline."""


class ConflictError(SnapshotError):
    """Another loop has committed to this store, or rewound it, since this loop last did."""


class CorruptError(SnapshotError):
    """A snapshot is damaged, cut off, foreign or of a newer format."""


class RestoreError(SnapshotError):
    """A snapshot is whole, but cannot be brought back with this code on this cluster."""


class SnapshotWarning(UserWarning):
    """A call succeeded, but with less than was asked: the message says what is missing."""


class SnapshotAdvice(UserWarning):
    """Something looks like a mistake, but may be meant. Nothing is known to be lost."""
