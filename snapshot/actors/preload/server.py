"""One node's fork server: imports libraries once, and forks a Ray worker for each launcher.

It does no work with them, so no thread pool or device is in use at a fork. It ends with its last
worker.

    python -P server.py LISTENING_DESCRIPTOR SOCKET_PATH MODULES
"""

import atexit
import ctypes
import gc
import importlib
import os
import runpy
import select
import signal
import socket
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

_THREADS = "OMP_NUM_THREADS"
_OWN_VARIABLES = {
    "openblas": ("OPENBLAS_NUM_THREADS", "OPENBLAS_DEFAULT_NUM_THREADS", "GOTO_NUM_THREADS"),
    "mkl": ("MKL_NUM_THREADS",),
    "blis": ("BLIS_NUM_THREADS",),
}
_PR_SET_PDEATHSIG = 1
_IMPORTED_BY_RAY = {
    "pydantic": ("pydantic.main", "pydantic.fields", "pydantic.v1"),
    "pyarrow": ("pyarrow.json",),
}
"""What each worker would import as it starts, beyond the library's own import."""
_OWN_MODULES = ("snapshot.actors.decorator", "snapshot.actors.restore.agent")


def preload(modules: list[str]) -> None:
    # The workers may find this package only on the driver's path, and another copy here.
    package = find_spec("snapshot")
    is_same = package and __file__.startswith(os.path.dirname(package.origin or "?") + os.sep)
    gc.disable()  # Imports leave little garbage, and collections would take a fifth of their time.
    threads = os.environ.get(_THREADS)
    os.environ[_THREADS] = threads or "1"
    later = [name for library in modules for name in _IMPORTED_BY_RAY.get(library, ())]
    for name in ("ray", "threadpoolctl", *modules, *later, *(_OWN_MODULES if is_same else ())):
        with suppress(Exception):  # A worker that needs it will say what is wrong.
            importlib.import_module(name)
    if threads is None:
        del os.environ[_THREADS]
    gc.freeze()  # Or each worker's first collection would copy every page.
    gc.enable()


def serve(listener: socket.socket) -> list[str] | None:
    """Returns in each worker, with its command line, and at last here, with None."""
    workers: dict[socket.socket, int] = {}
    wakeup, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)
    while True:
        events = select.poll()
        for each in (listener, wakeup, *workers):
            events.register(each, select.POLLIN)
        if not (ready := dict(events.poll(None if workers else 0))):
            return None
        if wakeup.fileno() in ready:
            wakeup.recv(4096)
        for connection, pid in list(workers.items()):
            if has_ended := connection.fileno() in ready:  # Its launcher has been killed.
                os.kill(pid, signal.SIGKILL)
            found, status = os.waitpid(pid, 0 if has_ended else os.WNOHANG)
            if found:
                del workers[connection]
                with connection, suppress(OSError):
                    connection.send(b"%d" % os.waitstatus_to_exitcode(status))
        if listener.fileno() in ready:
            connection = listener.accept()[0]
            request, streams, *_ = socket.recv_fds(connection, 1 << 20, 3)
            if request and not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, wakeup, alarm, connection, *workers):
                    each.close()
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
                    os.close(stream)
                return [os.fsdecode(argument) for argument in request.split(b"\0")]
            for stream in streams:
                os.close(stream)
            if request:
                workers[connection] = pid
                with suppress(OSError):
                    connection.send(b"%d" % pid)


def run_worker(argv: list[str], server: int) -> None:
    """Make this fork as a new process would be, and run Ray's script in it."""
    os.setpgid(0, 0)  # Ray kills the whole group of a worker that has died.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != server:
        return
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    if _THREADS not in os.environ:
        _size_thread_pools_when_ray_does()
    atexit.register(gc.unfreeze)  # Or some libraries report what was frozen as leaked.
    sys.argv = argv
    sys.path.insert(0, os.path.dirname(argv[0]))
    runpy.run_path(argv[0], run_name="__main__")


def _size_thread_pools_when_ray_does() -> None:
    """Ray sets the variable from the task's CPUs, for libraries that have yet to be imported."""
    plain: Any = type(os.environ)

    class Watching(plain):
        def __setitem__(self, name: str, value: str) -> None:
            super().__setitem__(name, value)
            if name == _THREADS:
                self.__class__ = plain
                if (count := min(int(value), len(os.sched_getaffinity(0)))) > 1:
                    _size_thread_pools(count)

    os.environ.__class__ = Watching


def _size_thread_pools(count: int) -> None:
    """A library's own variable wins, as it would at an import."""
    fixed = {api for api, names in _OWN_VARIABLES.items() if any(map(os.environ.get, names))}
    if torch := sys.modules.get("torch"):
        if "mkl" in fixed:  # torch sizes its OpenMP pool by MKL's variable.
            fixed.add("openmp")
        else:
            torch.set_num_threads(count)
    for pool in importlib.import_module("threadpoolctl").ThreadpoolController().lib_controllers:
        if pool.internal_api not in fixed:
            pool.set_num_threads(count)


def main(descriptor: str, path: str, modules: str) -> None:
    os.setsid()  # It outlives the launcher that has started it.
    listener, server = socket.socket(fileno=int(descriptor)), os.getpid()
    listener.set_inheritable(False)
    preload([name for name in modules.split(",") if name])
    if argv := serve(listener):
        run_worker(argv, server)
        return
    with suppress(OSError):
        os.unlink(path)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
