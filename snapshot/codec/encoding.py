"""From a graph of objects to blobs."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from registry import index, losses, products
from snapshot.codec.changing_containers import ContainerWatch
from snapshot.codec.code import namespaces
from snapshot.codec.code.name_check import NameClaim
from snapshot.codec.code.names import type_name
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.deep_pickler import DeepPickler
from snapshot.codec.interpreter import bounded_recursion, collector_paused, set_while
from snapshot.codec.origins import OriginSource
from snapshot.codec.pickler import Options, Pickler, Report, Shared
from snapshot.codec.program_section import ProgramReport, ProgramSource
from snapshot.codec.types.rng import capture_globals, next_hook_id
from snapshot.core import paths
from snapshot.core.error_text import describe
from snapshot.core.notices import CHANGING_STATE
from snapshot.errors import BusyError, Notice, Problem
from snapshot.inspection.locating import PathFinder
from snapshot.storage import Blob, Buffer
from snapshot.stream_format import stream
from snapshot.stream_format.header import library_versions

__all__ = ["Encoded", "Shared", "encode"]

_TOO_DEEP = "it holds a chain too long to follow: keep the links in a list, or make them instances"
_BROKEN_ITERATION = re.compile(r"RuntimeError: .* during iteration")
_CHANGING = (
    "is changed by another thread during the save{}: make that thread wait meanwhile, or have "
    "__getstate__ return a copy"
)


@dataclass(frozen=True)
class Encoded:
    """One graph as blobs, with all that the caller must save or report beside them."""

    blobs: list[Blob]
    """Borrowed from the live objects, and so valid only while those stay as they are."""
    header: dict[str, Any]
    externals: list[object]
    """What the stream refers to by number, and the caller saves."""
    problems: list[Problem]
    """If there are any, the blobs are of no use."""
    losses: list[Problem]
    notices: list[Notice]
    bindings: Bindings = field(repr=False)
    """What another process would need to decode it, without a search by name."""
    claims: frozenset[NameClaim]
    """What it takes the main script's names to stand for."""
    program: ProgramReport
    finder: PathFinder = field(repr=False)
    memo: Any = field(repr=False)
    """The pickler's, if it was asked for: by `id`, the number and the object of all it wrote."""
    has_changed: bool = False
    """Another thread changed a container meanwhile. A problem or a notice names it."""

    def external_paths(self) -> list[str]:
        return self.finder.of_externals(len(self.externals)) if self.externals else []


@collector_paused()
def encode(
    obj: object,
    *,
    external_types: tuple[type, ...] = (),
    in_place: bool = False,
    generators: bool = False,
    share: bool = False,
    by_value: Collection[NameClaim] = (),
    keep_classes: bool = False,
    program: ProgramSource | None = None,
    origins: OriginSource | None = None,
    keep_memo: bool = False,
    watch: ContainerWatch | None = None,
    on_array: Callable[[Buffer], None] | None = None,
) -> Encoded:
    """Encode `obj` and all that it reaches. A value that cannot be saved becomes a `Problem`.

    Instances of `external_types` are left to the caller, and with `share` so is each object
    that has an adapter's identity. With `keep_classes`, so is each class that has no name.
    `in_place` saves the state of `obj` without its class, for a decoder that is given the
    instance. `generators` adds the global random generators. The classes and functions whose
    claims are in `by_value` are treated as having no name. `watch` was made for `obj`.
    `on_array` is given each array that is likely to become a blob, as soon as it is met.
    """
    index.wake()
    products.sweep()
    options = Options(external_types, in_place, share, by_value, keep_classes, program, on_array)
    top: dict[str, Any] = {
        "value": obj,
        "generators": capture_globals() if generators else None,
        "next_hook": next_hook_id(),
    }
    if origins:
        top["origins"] = origins
    if program:
        top["program"] = program
    pickler = Pickler(obj, options)
    failure = _dump(pickler, top)
    if failure and failure.reason is _TOO_DEEP:
        failure = _dump(pickler := DeepPickler(obj, options), top)
    if not failure and (held := pickler.held_namespaces()):
        options = replace(options, held_namespaces=held)
        failure = _dump(pickler := type(pickler)(obj, options), top)
    if watch and (changed := _changed(pickler, failure, watch)):
        if failure:
            pickler = type(pickler)(obj, options)
            _report_changed(pickler, top, changed)
        else:
            reason = _CHANGING.format(", so it may be saved with gaps")
            for each in changed:
                notice = Notice("", type_name(type(each)), reason, CHANGING_STATE, certain=True)
                pickler.notices.append(Report(each, notice))
        return replace(_encoded(pickler, keep_memo), has_changed=True)
    if failure and failure.reason is not _TOO_DEEP and not pickler.program_name:
        # A stream that broke off shows no paths, so write one that passes over the culprit.
        pickler = type(pickler)(obj, options)
        pickler.refuse(failure)
        if not _dump(pickler, top) and any(r.value is failure.value for r in pickler.problems):
            failure = None
    if failure:
        pickler.report_problem(failure)
    return _encoded(pickler, keep_memo)


def _changed(pickler: Pickler, failure: Report | None, watch: ContainerWatch) -> list[Any]:
    """The written containers that have changed. After a failure, those that may have caused it."""
    if failure and (pickler.program_name or not _BROKEN_ITERATION.match(str(failure.reason))):
        return []
    changed = watch.changed(by_growing=failure is not None)
    memo = pickler.memo.copy() if changed else {}
    # Only from Python 3.14 on does a list's change break the pickler off.
    spares_lists = failure is not None and "list" not in str(failure.reason)
    return [c for c in changed if id(c) in memo and not (spares_lists and isinstance(c, list))]


def _report_changed(pickler: Pickler, top: dict[str, Any], changed: list[Any]) -> None:
    """Write a stream that has a stand-in for each container, and so shows their paths."""
    stand_ins = {id(each): (list[Any](), 0) for each in changed}
    pickler.persistent_id = lambda value: stand_ins.get(id(value))  # type: ignore[method-assign]
    _dump(pickler, {key: top[key] for key in top if key != "origins"})
    for each in changed:
        problem = Problem("", type_name(type(each)), "it " + _CHANGING.format(""))
        pickler.problems.append(Report(stand_ins[id(each)][0], problem))


def _dump(pickler: Pickler, top: dict[str, Any]) -> Report | None:
    """Says why the stream broke off, if it did."""
    try:
        with bounded_recursion(), set_while(losses.listener, pickler.report_loss):
            pickler.dump(top)
    except RecursionError:
        return Report(top["value"], _TOO_DEEP)
    except (MemoryError, BusyError):
        raise
    except Exception as error:
        # Not from one reduction, but from its use: a dict that another thread changes, say.
        return Report(pickler.current, describe(error))
    finally:
        pickler.close()
    return None


def _encoded(pickler: Pickler, keep_memo: bool) -> Encoded:
    blobs = pickler.memory.blobs
    blobs[stream.STREAM_BLOB] = pickler.sink.stream
    blobs[stream.TABLE_BLOB] = pickler.memory.lay_out()
    pickler.header.libraries = library_versions(pickler.header)
    header = pickler.header.to_plain()
    if pickler.root_header is not None:
        pickler.program.needs = header
        header = pickler.root_header | {"libraries": header["libraries"]}
    finder = PathFinder(blobs, header)
    copy_memo = cache(pickler.memo.copy)  # Slow for a large graph, and seldom needed.
    dropped = pickler.dropped.notices(copy_memo, pickler.externals)
    if pickler.may_have_module_dicts:
        dropped += namespaces.copied_modules(copy_memo())
    told = {id(loss.value) for loss in pickler.losses}  # An adapter has said what these lose.
    pickler.notices += [Report(obj, notice) for obj, notice in dropped if id(obj) not in told]
    needs_memo = keep_memo or pickler.problems or pickler.losses or pickler.notices
    memo = copy_memo() if needs_memo else {}
    return Encoded(
        blobs=blobs,
        header=header,
        externals=pickler.externals,
        problems=_located(pickler.problems, finder, memo),
        losses=_located(pickler.losses, finder, memo),
        notices=_located(pickler.notices, finder, memo),
        bindings=pickler.bindings,
        claims=frozenset(pickler.claims),
        program=pickler.program,
        finder=finder,
        memo=memo,
    )


def _located(reports: list[Report], finder: PathFinder, memo: dict[int, Any]) -> list[Any]:
    if not reports:
        return []
    found = []
    indices = [memo.get(id(report.value), [None])[0] for report in reports]
    for report, path in zip(reports, finder.of_memoized(indices), strict=True):
        if isinstance(report.reason, Problem):
            found.append(replace(report.reason, path=paths.join(path, report.reason.path)))
        else:
            found.append(Problem(path, type_name(type(report.value)), report.reason))
    return found
