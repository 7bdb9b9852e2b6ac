"""A graph whose state has been captured, on its way to a commit."""

from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any

from snapshot.core.catalog import Catalog
from snapshot.core.deadline import Deadline
from snapshot.errors import ROOT, BusyError, tabulate
from snapshot.pipeline.sink import PartFuture


@dataclass(frozen=True)
class Captured:
    """The catalog of a save, and its parts as they come to be stored."""

    catalog: Catalog
    part_futures: Sequence[PartFuture]
    """One for each part."""
    publish: Callable[[Any], None] | None = None
    """Tells actors that can recover about the commit. It holds the handles, so actors that
    write in the background stay alive until then."""
    actor_ids: frozenset[bytes] = frozenset()
    set_aside: frozenset[bytes] = frozenset()
    """The ids of the actors that saved actors hold, be they saved or left out on purpose."""
    live_nodes: Mapping[int, Any] = field(default_factory=dict)
    """By the catalog's numbers, the handles and placement groups among others."""

    def parts(self, deadline: Deadline) -> list[Any]:
        """Wait until every part is stored."""
        paths = {
            self.part_futures[n.part]: n.path or ROOT
            for n in self.catalog.nodes
            if n.part is not None
        }
        waiting = set(self.part_futures)
        deadline.touch()
        while waiting:
            done, waiting = futures.wait(waiting, 0.1, futures.FIRST_EXCEPTION)
            for future in done:
                deadline.touch()
                if error := future.exception():
                    error.add_note(f"while saving the actor at {paths[future]}")
                    raise error
            if waiting and deadline.expired:
                rows = tabulate((paths[future], "writing its state") for future in waiting)
                raise BusyError(f"no progress for {deadline} in a background save\n{rows}")
        return [future.result() for future in self.part_futures]
