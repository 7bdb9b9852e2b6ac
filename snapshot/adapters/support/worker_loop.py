"""Reads and writes the state of environments that run in subprocesses.

The workers of gymnasium and Stable-Baselines3 keep that state in the local variables of their
loop, and have no command that reaches it. But they unpickle what they receive, inside that loop:
so a `_InjectedCall` runs a function there, with the loop's frame above it on the stack.
"""

import ctypes
import pickle
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from types import FrameType
from typing import TYPE_CHECKING, Any

import ray.cloudpickle

from snapshot import codec
from snapshot.actors import transfer
from snapshot.actors.transfer import Parcel
from snapshot.core import deadline
from snapshot.errors import BusyError, SnapshotError

if TYPE_CHECKING:
    from snapshot.adapters.support.subprocess_envs import WorkerLoop


def capture(loop: "WorkerLoop", pipes: Sequence[Connection]) -> list[codec.Frozen]:
    return _run_in_workers(loop, pipes, _capture, [transfer.pack_adapters()] * len(pipes))


def fill(loop: "WorkerLoop", pipes: Sequence[Connection], states: Sequence[codec.Frozen]) -> None:
    _run_in_workers(loop, pipes, _fill, list(map(Parcel, states)))


def _run_in_workers(
    loop: "WorkerLoop",
    pipes: Sequence[Connection],
    work: Callable[..., Any],
    arguments: Sequence[Any],
) -> list[Any]:
    for pipe, argument in zip(pipes, arguments, strict=True):
        pipe.send(_InjectedCall(loop, work, ray.cloudpickle.dumps(argument)))
    # Every reply is read before any failure is raised, to keep the pipes in step.
    replies = [_receive(pipe, number) for number, pipe in enumerate(pipes)]
    for number, (succeeded, reply) in enumerate(replies):
        if not succeeded:
            raise SnapshotError(f"the process of environment {number} failed:\n{reply}")
    return [pickle.loads(reply) for _, reply in replies]


@dataclass(frozen=True)
class _InjectedCall:
    loop: "WorkerLoop"
    work: Callable[..., Any]
    argument: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.loop, self.work, self.argument)


def _receive(pipe: Connection, number: int) -> tuple[bool, Any]:
    timeout = deadline.TIMEOUT.get()
    replies = []
    for _ in ("the visit's", "the idle command's"):
        if not pipe.poll(timeout):
            raise BusyError(f"the process of environment {number} did not answer in {timeout} s")
        replies.append(pipe.recv())
    return replies[0]


def _arrive(loop: "WorkerLoop", work: Callable[..., Any], argument: bytes) -> tuple[str, Any]:
    frame = sys._getframe(1)
    wanted = {loop.pipe, *loop.variables}
    while not wanted <= {
        *frame.f_code.co_varnames,
        *frame.f_code.co_cellvars,
    }:
        assert frame.f_back is not None, "Loop.check found these variables"
        frame = frame.f_back
    try:
        result = work(loop, frame, pickle.loads(argument))
        reply: tuple[bool, Any] = True, ray.cloudpickle.dumps(result)
    except Exception:
        reply = False, traceback.format_exc()
    frame.f_locals[loop.pipe].send(reply)
    return loop.idle_command


def _capture(loop: "WorkerLoop", frame: FrameType, adapters: Any) -> Parcel:
    transfer.install_adapters(adapters)
    variables = {name: frame.f_locals[name] for name in loop.variables}
    return Parcel(codec.freeze(variables, generators=True, strict=False))


def _fill(loop: "WorkerLoop", frame: FrameType, state: codec.Frozen) -> None:
    variables = state.thaw()
    frame.f_locals.update(variables)
    if sys.version_info < (3, 13):  # Before that, `f_locals` is a copy.
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
