"""The state of `Store.range`: the variables of the frame that loops, saved and put back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any

from snapshot.api import loop_form, reruns
from snapshot.api.config import Config
from snapshot.api.load import load_source
from snapshot.api.loop import Loop, LoopOptions
from snapshot.api.open_store import OpenStore
from snapshot.api.run import Run
from snapshot.api.save import capture
from snapshot.codec import encode
from snapshot.codec.code import frame_cells
from snapshot.codec.interpreter import set_while
from snapshot.core import paths
from snapshot.core.deadline import DEFAULT_TIMEOUT, Deadline
from snapshot.core.holdings import Holdings
from snapshot.core.notices import DONATED
from snapshot.errors import Notice, Problem, RestoreError, UnserializableError
from snapshot.inspection import ParsedSnapshot
from snapshot.pipeline.sink import SaveSink
from snapshot.pipeline.source import LoadOptions, LoadSource
from snapshot.program import left_behind, origins, owners, process
from snapshot.program.constants import Constants, left_as_they_are
from snapshot.program.rebound_code import ReboundCode
from snapshot.program.restoring import Destination
from snapshot.program.temporaries import is_temporary
from snapshot.program.variables import Variables, cells_of
from snapshot.ray_compat import if_imported

_INTERVALS = ("every", "every_seconds", "overhead")
_STEPS_OPTIONS = LoopOptions.names()
_LOAD_OPTIONS = ("renames", "actor_options", "map_location", "restore_rng", "preload")
_DEFAULT_OVERHEAD = 0.02


def split_options(options: Mapping[str, Any]) -> tuple[LoopOptions, LoadOptions]:
    """Those for the steps, and those for the load."""
    if unknown := sorted(options.keys() - {*_LOAD_OPTIONS, *_STEPS_OPTIONS}):
        known = ", ".join(("exclude", "config", "on_change", *_STEPS_OPTIONS, *_LOAD_OPTIONS))
        raise TypeError(f"unknown option {unknown[0]!r} of store.range: the options are {known}")
    for_steps = {name: options[name] for name in _STEPS_OPTIONS if name in options}
    for_load = {name: options[name] for name in _LOAD_OPTIONS if name in options}
    if all(options.get(name) is None for name in _INTERVALS):
        for_steps["overhead"] = _DEFAULT_OVERHEAD
    timeout = options.get("timeout", DEFAULT_TIMEOUT)
    return LoopOptions.of(for_steps), LoadOptions.of({**for_load, "timeout": timeout})


def numbers(
    store: OpenStore,
    frame: FrameType,
    span: range,
    exclude: Collection[str],
    config: Config,
    options: tuple[LoopOptions, LoadOptions],
) -> Iterator[int]:
    """The loop of `Store.range`, over the variables of `frame`."""
    for_steps, for_load = options

    def loop(frame: FrameType) -> Iterator[int]:
        store.run.notify(loop_form.of_first_step(frame))
        state = FrameState(store.run, frame, exclude, identity)
        reused = reruns.reused(store.path, state.read())
        if store.settled().is_empty():
            store.run.notify(reruns.at_new_run(store.path, frame))
            process.note_set_up()
            position = store.begin_anew()
        else:
            _, position = store.resume(for_load, partial(state.resume, config))
            store.run.notify(reruns.at_resume(store.path, frame, state.restored))
            store.run.notify(
                reruns.of_rounds(store.path, [n for n in reused if n in state.restored])
            )
        position.step = first = max(span.start, position.step)
        position.config = config.record
        if first < span.stop:
            state.check(for_load.timeout)
        saving = Loop(store, position, span.stop, for_steps, state.root, state.read, state.attempt)
        try:
            for number in saving.steps():
                yield number
                if number == first and number + 1 < span.stop:
                    state.check(for_load.timeout)  # The first step has made more variables.
            reruns.note_finished(store.path, frame, state.read())
        finally:
            if position.is_mid_step or position.step:
                reruns.note_end(store.path, frame, state.names, position.step)

    store.run.notify(loop_form.of_call(frame))
    generator = loop(frame)
    identity = id(generator)
    return generator


class FrameState:
    """One frame's variables as the root of a run's snapshots: a dict, by name."""

    def __init__(self, run: Run, frame: FrameType, exclude: Collection[str], loop_id: int) -> None:
        self._run = run
        self._variables = Variables(frame, exclude, loop_id)
        baseline = run.baseline or run.take_baseline(frame, variables_are_saved=True)
        run.note_set_up_code(frame)
        self._code, data = self._variables.code(), self._variables.read()
        baseline.watch(owners.local_to(frame, self._code))
        baseline.watch(owners.local_classes_of(Holdings(data).all()))
        self.names = frozenset(data)
        self._origins, self._constants = origins.Origins(frame, data), Constants(data)
        self._rebound = ReboundCode(frame, self._code)
        self._cells = frame_cells.FrameCells(frame.f_code, partial(cells_of, frame))
        self._destination = Destination()
        self.restored: list[str] = []
        """After a resume, the variables that it has overwritten."""
        self.notify, self.read = run.notify, self._variables.read

    def root(self) -> dict[str, Any]:
        """For the save that follows."""
        self._rebound.update(self._variables.code(), self.names)
        self.notify(self._rebound.notices)
        variables = self._variables.read() | self._rebound.values
        self._run.loop_record = {
            "variables": list(variables),
            **self._constants.record(variables),
            **self._rebound.record(variables),
        }
        return variables

    def attempt(self, save: Callable[[], object]) -> None:
        """Save, if need be without the temporaries that cannot be saved."""
        while True:
            try:
                with (
                    set_while(frame_cells.current, self._cells),
                    set_while(origins.current, self._origins),
                ):
                    save()
                return
            except UnserializableError as error:
                found = _by_variable(error.problems, self._variables.read())
                names = {_variable_of(problem) for problem in found}
                frame, excluded = self._variables.frame, self._variables.exclude
                # JAX arrays that the first step took from the set-up, and nothing uses any more.
                spent = names - {_variable_of(p) for p in found if p.reason != DONATED}
                temporaries = {n for n in names - excluded if is_temporary(n, frame, n in spent)}
                if not temporaries:
                    raise UnserializableError(map(_with_remedy, found), error.losses) from None
                excluded |= temporaries

    def check(self, timeout: float | None) -> None:
        """Raise now what a save would raise hours later."""

        def save_nowhere() -> None:
            with closing(SaveSink(Deadline(timeout))) as sink:
                capture(self._variables.read(), sink)

        self.attempt(save_nowhere)

    def resume(self, config: Config, source: LoadSource, options: LoadOptions) -> None:
        record = source.catalog.loop
        if "variables" not in record:
            raise RestoreError(
                f"{source.locator and source.locator.path} was not saved by store.range, so it "
                "has no variables to put back: use load_or, or give the loop another store"
            )
        config.compare(source)
        with set_while(frame_cells.current, self._cells):
            variables = load_source(source, replace(options, resume=self))
        notices: list[Notice] = self._constants.put_back(variables, record)
        notices = [notice for notice in notices if not config.explains(notice.path)]
        self._run.keep_constants(record, config)
        config.apply(variables)
        self._variables.write(variables, self._rebound.restored(variables, record))
        self._cells.end_resume()
        saved = set(record["variables"]) - left_as_they_are(variables, record)
        self.restored = [name for name in self._variables.read() if name in saved]
        destination, self._destination = self._destination, Destination()
        shared = destination.pairing.objects, destination.loaded_origins
        notices += left_behind.notices(self._variables.frame, *shared)
        self.notify(notices + destination.settle_homeless())

    def destination(self, source: LoadSource) -> Destination:
        """A variable that the snapshot lacks is new, and stays as the set-up made it."""
        saved = set(source.catalog.loop["variables"])
        stream = ParsedSnapshot(source.catalog, source.reader).root().part
        root = {name: value for name, value in self._variables.read().items() if name in saved}
        self._destination = Destination(
            self._run.baseline,
            root,
            classes=[each for each in self._code.values() if isinstance(each, type)],
            is_fresh=True,
            protected=[*map(id, self._cells.among(self._code).values())],
            pairing=self._origins.pairing(stream, root),
        )
        return self._destination


def _by_variable(problems: Sequence[Problem], variables: Mapping[str, Any]) -> Sequence[Problem]:
    """A stream that broke off shows no paths, so each variable is then tried alone."""
    if all(problem.path for problem in problems):
        return problems
    alone = [
        replace(problem, path=problem.path or paths.item(name))
        for name, value in variables.items()
        for problem in encode({name: value}, external_types=if_imported.handle_types()).problems
    ]
    return alone or problems


def _variable_of(problem: Problem) -> str:
    """Empty if its path begins with none."""
    first, *_ = paths.parse(problem.path) or [""]
    return first[2:-2] if first.startswith("['") else ""


def _with_remedy(problem: Problem) -> Problem:
    if not (name := _variable_of(problem)):
        return problem
    _, *rest = paths.parse(problem.path)
    remedy = f"if the script recreates {name}, pass exclude=[{name!r}] to store.range"
    reason = (
        f"{problem.reason}; or, {remedy}"
        if rest or ": " in problem.reason
        else f"{remedy}; or hold it in an object, and {problem.reason}"
    )
    return replace(problem, path=name + "".join(rest), reason=reason)
