"""The program that Ray starts in place of a worker's Python. It must start in a few milliseconds.

It asks this node's fork server for the worker, and stays for as long as that lives: Ray sees the
worker's exit status, and a kill of the launcher ends the worker. If there can be no server, the
launcher becomes an ordinary worker.

    python -I -S launcher.py TOKEN MODULES WORKER_SCRIPT [ARGUMENT...]
"""

import fcntl
import os
import signal
import socket
import sys
from contextlib import suppress
from hashlib import blake2b

_SERVER = os.path.join(os.path.dirname(__file__), "server.py")


def main(token: str, modules: str, worker: list[str]) -> None:
    if _is_in_another_environment():
        os.execvp("python", ["python", *worker])
    try:
        connection = _connect(token, modules, worker)
        socket.send_fds(connection, [b"\0".join(map(os.fsencode, worker))], [0, 1, 2])
        pid = int(connection.recv(64))
    except (OSError, ValueError) as error:
        print(f"snapshot: starting a worker without preloading: {error!r}", file=sys.stderr)
        os.execv(sys.executable, [sys.executable, *worker])
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, lambda received, _: os.kill(pid, received))
    status = int(connection.recv(64) or 1)
    sys.exit(status if status >= 0 else 128 - status)


def _is_in_another_environment() -> bool:
    """A task or an actor has inherited the launcher, and has asked for pip or conda packages."""
    with suppress(OSError, KeyError):
        with open(f"/proc/{os.environ['RAY_RAYLET_PID']}/environ", "rb") as file:
            of_ray = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        return any(os.environb.get(n) != of_ray.get(n) for n in (b"VIRTUAL_ENV", b"CONDA_PREFIX"))
    return False


def _connect(token: str, modules: str, worker: list[str]) -> socket.socket:
    """To the server with the same modules, variables and working folder. This may start it."""
    flags = dict(argument.partition("=")[::2] for argument in worker)
    path = os.path.join(os.path.dirname(flags.get("--raylet-name") or "/dev/null/"), "preload")
    os.makedirs(path, 0o700, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if os.fstat(folder).st_uid != os.getuid() or os.fstat(folder).st_mode & 0o077:
            raise PermissionError(f"{path} is not private")
        key = repr((token, modules, os.getcwd(), sorted(os.environb.items())))
        name = blake2b(key.encode(), digest_size=8).hexdigest()
        address = f"/proc/self/fd/{folder}/{name}"  # A socket's path has at most 107 bytes.
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        fcntl.flock(folder, fcntl.LOCK_EX)
        if connection.connect_ex(address):
            with suppress(FileNotFoundError):
                os.unlink(address)
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(address)
                listener.listen(socket.SOMAXCONN)
                connection.connect(address)
                listener.set_inheritable(True)
                arguments = [str(listener.fileno()), os.path.join(path, name), modules]
                command = [sys.executable, "-P", _SERVER, *arguments]
                os.posix_spawn(sys.executable, command, os.environ)
        return connection
    finally:
        os.close(folder)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
