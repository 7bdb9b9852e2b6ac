"""Reads and writes the state of environments that run in subprocesses.

The workers of gymnasium and Stable-Baselines3 keep that state in the local variables of their
loop, and have no command that reaches it. But they unpickle what they receive, inside that loop:
so a `_InjectedCall` runs a function there, with the loop's frame above it on the stack.
"""

import inspect
import pickle
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from types import FrameType
from typing import Any

from snapshot import codec
from snapshot.adapters.support import interrupts
from snapshot.adapters.support.attributes import moved
from snapshot.core import deadline
from snapshot.errors import BusyError, SnapshotError
from snapshot.program.variables import write_frame
from snapshot.ray_compat import if_imported


@dataclass(frozen=True)
class WorkerLoop:
    """What a library's worker loop looks like."""

    pipe: str
    """The variable that holds its end of the pipe."""
    variables: tuple[str, ...]
    """The variables that hold its state."""
    idle_command: tuple[str, Any]
    """A command that changes nothing and gets one reply."""

    def check(self, function: Callable[..., None]) -> None:
        """A visit to a loop without these variables would kill the worker, so look first."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        names = code.co_varnames + code.co_cellvars if code else ()
        if missing := [name for name in (self.pipe, *self.variables) if name not in names]:
            raise moved(function if code else type(function), missing)

    def capture(self, pipes: Sequence[Connection]) -> list[codec.Frozen]:
        """Each worker's variables and global generators."""
        return _run_in_workers(
            self, pipes, _capture, [_transfer().EncodeEnvironment.here()] * len(pipes)
        )

    def fill(self, pipes: Sequence[Connection], states: Sequence[codec.Frozen]) -> None:
        """The inverse of `capture`."""
        _run_in_workers(self, pipes, _fill, list(map(_transfer().PackedState, states)))

    def ignore_interrupts(self, pipes: Sequence[Connection]) -> None:
        _run_in_workers(self, pipes, interrupts.ignore, [None] * len(pipes))


def _transfer() -> Any:
    from snapshot.actors import transfer  # Late, since it imports Ray.

    return transfer


def _dumps(value: object) -> bytes:
    return if_imported.cloudpickle_in_use().dumps(value)


def _run_in_workers(
    loop: WorkerLoop,
    pipes: Sequence[Connection],
    work: Callable[..., Any],
    arguments: Sequence[Any],
) -> list[Any]:
    for pipe, argument in zip(pipes, arguments, strict=True):
        pipe.send(_InjectedCall(loop, work, _dumps(argument)))
    # Every reply is read before any failure is raised, to keep the pipes in step.
    replies = [_receive(pipe, number) for number, pipe in enumerate(pipes)]
    for number, (succeeded, reply) in enumerate(replies):
        if not succeeded:
            raise SnapshotError(f"the process of environment {number} failed:\n{reply}")
    return [pickle.loads(reply) for _, reply in replies]


@dataclass(frozen=True)
class _InjectedCall:
    """Runs `work` inside a worker's loop when the worker unpickles it."""

    loop: WorkerLoop
    work: Callable[..., Any]
    argument: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _run_injected, (self.loop, self.work, self.argument)


def _receive(pipe: Connection, number: int) -> tuple[bool, Any]:
    timeout = deadline.TIMEOUT.get()
    replies = []
    for _ in ("the visit's", "the idle command's"):
        if not pipe.poll(timeout):
            raise BusyError(f"the process of environment {number} did not answer in {timeout} s")
        replies.append(pipe.recv())
    return replies[0]


def frame_with(variables: Sequence[str]) -> FrameType:
    """The nearest caller that has all of these: the worker's loop."""
    frame = sys._getframe(1)
    while not set(variables) <= {*frame.f_code.co_varnames, *frame.f_code.co_cellvars}:
        assert frame.f_back is not None, "Loop.check found these variables"
        frame = frame.f_back
    return frame


def _run_injected(loop: WorkerLoop, work: Callable[..., Any], argument: bytes) -> tuple[str, Any]:
    frame = frame_with((loop.pipe, *loop.variables))
    try:
        result = work(loop, frame, pickle.loads(argument))
        reply: tuple[bool, Any] = True, _dumps(result)
    except Exception:
        reply = False, traceback.format_exc()
    frame.f_locals[loop.pipe].send(reply)
    return loop.idle_command


def _capture(loop: WorkerLoop, frame: FrameType, settings: Any) -> object:
    variables = {name: frame.f_locals[name] for name in loop.variables}
    with settings.applied():
        return _transfer().PackedState(codec.freeze(variables, generators=True, strict=False))


def _fill(loop: WorkerLoop, frame: FrameType, state: codec.Frozen) -> None:
    write_frame(frame, state.thaw())
