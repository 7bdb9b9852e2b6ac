"""The state of `Store.range`: the variables of the frame that loops, saved and put back."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from types import FrameType
from typing import Any

from snapshot.api.load import load_source
from snapshot.api.run import Run
from snapshot.api.save import capture
from snapshot.core import paths
from snapshot.core.deadline import Deadline
from snapshot.errors import Notice, Problem, RestoreError, UnserializableError
from snapshot.pipeline.sink import SaveSink
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import owners
from snapshot.program.baseline import Baseline
from snapshot.program.constants import Constants
from snapshot.program.restoring import Destination
from snapshot.program.variables import Variables


class FrameState:
    """One frame's variables as the root of a run's snapshots: a dict, by name."""

    def __init__(self, run: Run, frame: FrameType, exclude: Collection[str], loop_id: int) -> None:
        self._run = run
        self._variables = Variables(frame, exclude, loop_id)
        run.baseline = run.baseline or Baseline(frame=frame, variables_are_saved=True)
        self._code = self._variables.code()
        run.baseline.watch(owners.local_to(frame, self._code))
        self._constants = Constants(self._variables.read())
        self._destination = Destination()
        self.notify = run.notify

    def root(self) -> dict[str, Any]:
        """For the save that follows."""
        variables = self._variables.read()
        self._run.loop_record = {"variables": list(variables), **self._constants.record(variables)}
        return variables

    def check(self, timeout: float | None) -> None:
        """Raise now what a save would raise hours later."""
        with naming_variables(), closing(SaveSink(Deadline(timeout))) as sink:
            capture(self._variables.read(), sink)

    def resume(self, source: LoadSource, options: LoadOptions) -> None:
        if "variables" not in source.catalog.loop:
            raise RestoreError(
                f"{source.locator and source.locator.path} was not saved by store.range, so it "
                "has no variables to put back: use load_or, or give the loop another store"
            )
        variables = load_source(source, replace(options, resume=self))
        notices: list[Notice] = self._constants.put_back(variables, source.catalog.loop)
        self._variables.write(variables)
        destination, self._destination = self._destination, Destination()
        self.notify(notices + destination.settle_homeless())

    def destination(self, source: LoadSource) -> Destination:
        """A variable that the snapshot lacks is new, and stays as the set-up made it."""
        saved = set(source.catalog.loop["variables"])
        root = {name: value for name, value in self._variables.read().items() if name in saved}
        classes = [each for each in self._code.values() if isinstance(each, type)]
        self._destination = Destination(self._run.baseline, root, classes, is_fresh=True)
        return self._destination


@contextmanager
def naming_variables() -> Iterator[None]:
    """Gives each value that cannot be saved the remedy that `range` has for it."""
    try:
        yield
    except UnserializableError as error:
        raise UnserializableError(map(_with_remedy, error.problems), error.losses) from None


def _with_remedy(problem: Problem) -> Problem:
    first, *rest = paths.parse(problem.path) or [""]
    if not first.startswith("['"):
        return problem
    name = first[2:-2]
    remedy = f"if the script makes {name} anew, pass exclude=[{name!r}] to store.range"
    reason = (
        f"{problem.reason}; or, {remedy}"
        if rest
        else f"{remedy}; or hold it in an object, and {problem.reason}"
    )
    return replace(problem, path=name + "".join(rest), reason=reason)
