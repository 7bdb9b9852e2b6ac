"""Of the values that differ between two unbroken runs, those that are no result of the run."""

import re
import time

from snapshot import inspection
from snapshot.cli.rehearsal.differences import RunDifference
from snapshot.core.program_names import PROGRAM_STEP

_CLOCK_WORDS = re.compile(
    r"(wall|run|start|end)?time(s|rs?|stamps?)?|elapsed|durations?|seconds|secs|(wall)?clock|wall"
    r"|date|now|started|tic|toc|t0|fps|sps|throughput|pid"
)
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*")
_INCIDENTAL_TYPES = re.compile(r"datetime\.\w+|snapshot\.files:\w+|.*(SummaryWriter|FileHandler)")


class IncidentalValues:
    """Knows readings of the clock, and the open files that each run adds to."""

    def __init__(self) -> None:
        self._began = time.time(), time.monotonic()

    def __contains__(self, difference: RunDifference) -> bool:
        change = difference.change
        if difference.is_generator:
            return False
        return (
            (change.verb == "changed" and is_named_as_a_clock(difference))
            or (self._is_a_reading(change.old) and self._is_a_reading(change.new))
            or _is_in_an_incidental_type(difference)
        )

    def _is_a_reading(self, value: inspection.Description | None) -> bool:
        """Whether a clock has shown it during the rehearsal, in seconds or in nanoseconds."""
        if value is None or not isinstance(value.contents, inspection.Constant):
            return False
        number = value.contents.value
        return type(number) in (int, float) and any(
            int(began) * unit <= number <= now * unit
            for began, now in zip(self._began, (time.time(), time.monotonic()), strict=True)
            for unit in (1, 10**9)
        )


def is_named_as_a_clock(difference: RunDifference) -> bool:
    """By the last name of its path, so that `time_step.reward` is not."""
    names = [step for step in difference.key[1:] if _WORD.search(step) and step[:3] != ".__"]
    words = _WORD.findall(names[-1].rpartition(":")[2]) if names else []
    return any(_CLOCK_WORDS.fullmatch(word.lower()) for word in words)


def _is_in_an_incidental_type(difference: RunDifference) -> bool:
    holder = inspection.describe(difference.root)
    for step in difference.key[1:]:
        if step in holder.entries:
            member = inspection.Value(holder.part, holder.entries[step])
        elif step[1:-1].isdecimal() and int(step[1:-1]) < len(holder.items):
            member = inspection.Value(holder.part, holder.items[int(step[1:-1])])
        elif step == PROGRAM_STEP and (program := inspection.program_of(holder)):
            member = program
        else:
            return False
        holder = inspection.describe(member)
        if _INCIDENTAL_TYPES.fullmatch(holder.type_name):
            return True
    return False
