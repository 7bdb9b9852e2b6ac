"""The calls that a pool has under way, taken in the order in which they were sent."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Self

import ray

from snapshot.errors import BusyError, SnapshotError


@dataclass(frozen=True)
class _SentCall:
    worker: int
    ref: "ray.ObjectRef"


class Calls:
    """On leaving the `with` block, waits for the calls whose results nobody took."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._sent: deque[_SentCall] = deque()

    def __len__(self) -> int:
        return len(self._sent)

    def add(self, worker: int, ref: "ray.ObjectRef") -> None:
        self._sent.append(_SentCall(worker, ref))

    def take(self) -> Any:
        """The result of the oldest call."""
        self._wait_for_oldest()
        call = self._sent.popleft()
        try:
            return ray.get(call.ref, timeout=self._timeout)
        # First, because a function's own error may be about some other actor that died.
        except ray.exceptions.RayTaskError as error:
            error.add_note(f"Raised in worker {call.worker} of the SamplerPool.")
            raise
        except (ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError) as error:
            raise SnapshotError(
                f"worker {call.worker} of the SamplerPool is dead, and its namespace with it: "
                f"load the pool from a snapshot or make a new one\n{error}"
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Neither an interrupt nor a deadline that has passed should be followed by more waiting.
        if error is None or (isinstance(error, Exception) and not isinstance(error, BusyError)):
            try:
                while self._sent:
                    self._wait_for_oldest()
                    self._sent.popleft()
            except BusyError:
                if error is None:
                    raise

    def _wait_for_oldest(self) -> None:
        oldest = self._sent[0]
        if not ray.wait([oldest.ref], timeout=self._timeout, fetch_local=False)[0]:
            raise BusyError(
                f"worker {oldest.worker} of the SamplerPool gave no result in {self._timeout} s: "
                "it is still running, or waits for resources. Raise the pool's timeout= "
                "if that is expected"
            )
