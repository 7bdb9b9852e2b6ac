"""Starts a command, and kills it with all that it has started."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_SECONDS_TO_DIE = 10


@contextmanager
def running(
    command: Sequence[str], environment: Mapping[str, str], log: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """In a session of its own, by which its processes are told from all others."""
    with ExitStack() as stack:
        with _signals_postponed(), log.open("wb") as output:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            stack.callback(_end, process)
        yield process


def _end(process: "subprocess.Popen[bytes]") -> None:
    with _handling(signal.SIG_IGN):
        _kill_session(process.pid)
        process.wait()


@contextmanager
def _signals_postponed() -> Iterator[None]:
    """A command is under way before `Popen` returns, and an exit just then would leave it so."""
    arrived: list[int] = []
    try:
        with _handling(lambda number, _: arrived.append(number)):
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """So that a signal which ends this process lets it clean up first."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    with _handling(leave):
        yield


@contextmanager
def _handling(handler: Any) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    heeded = [each for each in _ENDING if is_main and signal.getsignal(each) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, signal.SIG_DFL if before is None else before)


def _kill_session(leader: int) -> None:
    sessions = {leader}
    deadline = time.monotonic() + _SECONDS_TO_DIE
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGSTOP)  # No parent sees its child die, or starts another.
    members = _members(sessions)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    while members and time.monotonic() < deadline:
        for pid in members:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
        members = _members(sessions)


def _members(sessions: set[int]) -> set[int]:
    """The live processes of these sessions. Adds the sessions that their children have begun."""
    table = list(_process_table())
    while True:
        members = {pid for pid, _, session in table if session in sessions}
        begun = {session for _, parent, session in table if parent in members} - sessions
        if not begun:
            return members
        sessions |= begun


def _process_table() -> Iterator[tuple[int, int, int]]:
    """Each live process with its parent and its session. Empty where there is no `/proc`."""
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            state, parent, _, session = (
                (entry / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            )
            if state != b"Z":
                yield int(entry.name), int(parent), int(session)
