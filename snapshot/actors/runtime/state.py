"""All that this package keeps about the actor of this process."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from snapshot.actors.runtime.hold import CallHold
from snapshot.actors.runtime.incoming import (
    RunningCall,
    Strand,
    current_strand,
    has_ended,
    only_awaits,
)
from snapshot.actors.runtime.outgoing import OutgoingCalls
from snapshot.actors.runtime.pause import PauseRequest
from snapshot.errors import Notice, RestoreError
from snapshot.program.baseline import Baseline
from snapshot.ray_compat import this_worker


class ActorRuntime:
    """The one actor that a process can hold, and the calls that it runs and sends.

    It is kept apart from the user's instance, so it is never saved. A driver has one too, in which
    only `outgoing` is used.
    """

    def __init__(self) -> None:
        self.incarnation = os.urandom(8)
        """Tells a restarted actor from the one before it."""
        self.instance: Any = None
        """The actor, if it is a `@snapshot.actor` or was restored."""
        self.options: dict[str, Any] | None = None
        """The Ray options that it was created with."""
        self.fault: str | None = None
        """Why it has no state and must not serve."""
        self.running: dict[Strand, RunningCall] = {}
        self.started = 0
        self.latest_method = ""
        self.latest_tasks: deque[Any] = deque(maxlen=256)
        """The ids of the last calls, by which a rollback finds the tasks that those started."""
        self.capturing: threading.Thread | None = None
        self.outgoing = OutgoingCalls()
        self.pause = PauseRequest()
        self.hold = CallHold(self.pause, self.running)
        self.baseline: Baseline | None = None
        """Taken before the constructor runs, or in a plain actor when it is first needed."""
        self.decoded: Any = None
        """Its state, from when a restore reads it until the restore finishes it."""
        self.notices: list[Notice] = []
        """What its last restore could not bring back."""
        self.applied: Any = None
        """What that restore has to say of this process's settings."""
        self.hook_tasks: list[asyncio.Future[Any]] = []
        """The async hooks of a recovery. An event loop keeps its tasks only weakly."""
        self._gate = threading.Lock()

    def __reduce__(self) -> str:
        """Wrappers that refer to it travel to workers by value, and must find the worker's own."""
        return "runtime"

    def program_baseline(self, instance: object, exclusions: Collection[str]) -> Baseline:
        self.baseline = self.baseline or Baseline(actor=instance, late=True)
        self.baseline.patterns = exclusions
        return self.baseline

    def is_registered(self) -> bool:
        return hasattr(type(self.instance), "__snapshot_actor__")

    def is_empty(self, candidate: object) -> bool:
        """Whether this is the actor, with no state and none on its way in."""
        return candidate is self.instance and self.fault is not None and self.capturing is None

    def enter(self, method: str, adopted: bool = False) -> Strand | None:
        """Count a call in, once no capture is under way. Gives `None` for one not from Ray."""
        strand = current_strand()
        if (
            self.instance is None
            or strand in self.running
            or self.capturing is threading.current_thread()
        ):
            return None
        with self._gate:
            if self.fault:
                raise RestoreError(self.fault)
            self.latest_tasks.append(task := this_worker.current_task())
            self.running[strand] = RunningCall(method, task, adopted)
            self.started += 1  # Second, so that a status with this count never lacks the call.
            self.latest_method = method
        return strand

    def is_held(self) -> bool:
        """Whether a call that arrives now must ask `hold` before it enters."""
        if self.hold.expected is None and not self.hold.waiting:
            return False
        return self.capturing is not threading.current_thread()

    def leave(self, strand: Strand | None) -> None:
        if strand is not None:
            del self.running[strand]

    def unpark(self, call: RunningCall) -> None:
        """Going on from a safepoint changes the state as a new call would."""
        with self._gate:
            self.started += 1
            call.parked = False

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Let no call start, and none leave its safepoint."""
        with self._gate:
            self.capturing = threading.current_thread()
            try:
                yield
            finally:
                self.capturing = None

    def calls(self) -> list[RunningCall]:
        """The unfinished calls."""
        for strand, call in list(self.running.items()):
            if call.adopted and has_ended(strand):
                self.running.pop(strand, None)
        return list(self.running.values())

    def resting(self) -> list[RunningCall]:
        """The calls that are parked, or that only wait for tasks which are."""
        current = dict(self.running)
        parked = {strand for strand, call in current.items() if call.parked}
        return [call for s, call in current.items() if s in parked or only_awaits(s, parked)]


runtime = ActorRuntime()
