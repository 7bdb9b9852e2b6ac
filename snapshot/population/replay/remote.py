"""A buffer's rows, for a process on another node: each call is a Ray task on the buffer's node.

Tasks rather than an actor, so that there is no process to own, restart or save.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from snapshot.errors import BusyError, SnapshotError
from snapshot.population.replay.columns import Array
from snapshot.population.replay.local import Address, LocalRows, Status

T = TypeVar("T")


# Never retried: an add whose worker died may have taken effect.
@ray.remote(num_cpus=0, max_retries=0)
def _call_at_home(address: Address, method: Callable[..., T], *args: Any) -> T:
    return method(LocalRows.attach(address), *args)


@dataclass(frozen=True)
class RemoteRows:
    """Has the methods of `LocalRows`, and runs each on the buffer's node."""

    address: Address
    node: str
    lifeline: "ray.ObjectRef | None"
    """While this ref lives, the process that sent the buffer keeps its memory."""

    def add_plain_row(self, row: dict[str, Any]) -> None:
        """Decline, as values are checked and converted before they travel."""

    def status(self) -> Status:
        return self._call(LocalRows.status)

    def add(self, columns: list[Array], priorities: Array | None) -> int:
        return self._call(LocalRows.add, columns, priorities)

    def sample(self, count: int, beta: float) -> dict[str, Array]:
        return _writable(self._call(LocalRows.sample, count, beta))

    def read_all(self) -> dict[str, Array]:
        return _writable(self._call(LocalRows.read_all))

    def update_priorities(self, indexes: Array, priorities: Array) -> None:
        self._call(LocalRows.update_priorities, indexes, priorities)

    def clear(self) -> None:
        self._call(LocalRows.clear)

    def image(self, timeout: float | None = None) -> memoryview:
        return replace(self, address=self.address.within(timeout))._call(LocalRows.copy_image).data

    def _call(self, method: Callable[..., T], *args: Any) -> T:
        home = NodeAffinitySchedulingStrategy(self.node, soft=False)
        call = _call_at_home.options(scheduling_strategy=home).remote(self.address, method, *args)
        timeout = self.address.schema.timeout
        try:
            return ray.get(call, timeout=timeout)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.GetTimeoutError:
            ray.cancel(call)
            raise BusyError(
                f"the replay buffer's node {self.node} did not answer within {timeout} s"
            ) from None
        except ray.exceptions.RayError as error:
            raise SnapshotError(
                f"the replay buffer's node {self.node} cannot be reached: {error}"
            ) from error


def _writable(batch: dict[str, Array]) -> dict[str, Array]:
    """Arrays from the object store are read-only."""
    return {name: column.copy() for name, column in batch.items()}
