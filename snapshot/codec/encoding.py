"""From a graph of objects to blobs."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from registry import index, losses, products
from snapshot.codec.code.name_check import NameClaim
from snapshot.codec.code.names import type_name
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.deep_pickler import DeepPickler
from snapshot.codec.interpreter import bounded_recursion, collector_paused
from snapshot.codec.pickler import Options, Pickler, Report, Shared
from snapshot.codec.types.rng import capture_globals, next_hook_id
from snapshot.codec.walking import Graph
from snapshot.core import paths
from snapshot.errors import Problem
from snapshot.storage import Blob
from snapshot.stream_format import stream
from snapshot.stream_format.header import library_versions

__all__ = ["Encoded", "Shared", "encode"]

_TOO_DEEP = "it holds a chain too long to follow: keep the links in a list, or make them instances"


@dataclass(frozen=True)
class Encoded:
    blobs: list[Blob]
    """Borrowed from the live objects, and so valid only while those stay as they are."""
    header: dict[str, Any]
    externals: list[object]
    """What the stream refers to by number, and the caller saves."""
    problems: list[Problem]
    """If there are any, the blobs are of no use."""
    losses: list[Problem]
    bindings: Bindings = field(repr=False)
    """What another process would need to decode it, without a search by name."""
    claims: frozenset[NameClaim]
    """What it takes the main script's names to stand for."""
    _graph: Graph = field(repr=False)

    def external_paths(self) -> list[str]:
        return self._graph.paths([e.value if type(e) is Shared else e for e in self.externals])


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
) -> Encoded:
    """Encode `obj` and all that it reaches. A value that cannot be saved becomes a `Problem`.

    Instances of `external_types` are left to the caller, and with `share` so is each object
    that has an adapter's identity. With `keep_classes`, so is each class that has no name.
    `in_place` saves the state of `obj` without its class, for a decoder that is given the
    instance. `generators` adds the global random generators. The classes and functions whose
    claims are in `by_value` are treated as having no name.
    """
    index.wake()
    products.sweep()
    options = Options(external_types, in_place, share, by_value, keep_classes)
    top = {
        "value": obj,
        "generators": capture_globals() if generators else None,
        "next_hook": next_hook_id(),
    }
    pickler = Pickler(obj, options)
    if not _dump(pickler, top):
        pickler = DeepPickler(obj, options)
        if not _dump(pickler, top):
            pickler.problems.append(Report(obj, _TOO_DEEP))
    return _encoded(obj, pickler)


def _dump(pickler: Pickler, top: dict[str, Any]) -> bool:
    """False if the graph is too deep for this pickler."""
    listening = losses.listener.set(pickler.report_loss)
    try:
        with bounded_recursion():
            pickler.dump(top)
    except RecursionError:
        return False
    except MemoryError:
        raise
    except Exception as error:
        # Not from one reduction, but from its use: a dict that another thread changes, say.
        pickler.problems.append(Report(pickler.current, f"{type(error).__name__}: {error}"))
    finally:
        losses.listener.reset(listening)
        pickler.close()
    return True


def _encoded(obj: object, pickler: Pickler) -> Encoded:
    blobs = pickler.memory.blobs
    blobs[stream.STREAM_BLOB] = pickler.sink.stream
    blobs[stream.TABLE_BLOB] = pickler.memory.lay_out()
    pickler.header.libraries = library_versions(pickler.header)
    graph = Graph(obj, pickler.reductions, pickler.plain_types)
    return Encoded(
        blobs=blobs,
        header=pickler.header.to_plain(),
        externals=pickler.externals,
        problems=_located(pickler.problems, graph),
        losses=_located(pickler.losses, graph),
        bindings=pickler.bindings,
        claims=frozenset(pickler.claims),
        _graph=graph,
    )


def _located(reports: list[Report], graph: Graph) -> list[Problem]:
    found = []
    for report, path in zip(reports, graph.paths([r.value for r in reports]), strict=True):
        if isinstance(report.reason, Problem):
            found.append(replace(report.reason, path=paths.join(path, report.reason.path)))
        else:
            found.append(Problem(path, type_name(type(report.value)), report.reason))
    return found
