"""Who began a draft, so that what a killed process left behind can be cleared at once.

Only a process of the same machine can tell. Drafts from elsewhere lapse by other rules, or are
revoked.
"""

import os
import secrets
import socket
from functools import cache
from pathlib import Path

from snapshot._native import checksum

NOBODY = "0"
"""The owner of a draft that has been revoked."""
_REVOCABLE = "-f"
"""Ends the owner of a lease whose writer checks it just before the commit. Release 0.1 does not."""

_open_tokens: set[str] = set()


def open_token() -> str:
    """A name for a new draft of this process."""
    token = secrets.token_hex(8)
    _open_tokens.add(token)
    return token


def close_token(token: str) -> None:
    _open_tokens.discard(token)


@cache
def kernel() -> str:
    """Equal in processes that share a page cache and its file locks."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return socket.gethostname()


def this_process() -> str:
    return f"{_pid_space()}-{os.getpid()}"


def revocable(owner: str) -> str:
    return owner + _REVOCABLE


def is_revocable(owner: str) -> bool:
    return owner.endswith(_REVOCABLE)


def is_foreign(owner: str) -> bool:
    """Whether this process cannot tell if that one is alive."""
    return owner.partition("-")[0] != _pid_space()


def is_abandoned(owner: str, token: str) -> bool:
    """Whether it is certain that this draft will never be committed."""
    if owner == NOBODY:
        return True
    space, _, pid = owner.removesuffix(_REVOCABLE).partition("-")
    if space != _pid_space() or not pid.isdecimal() or not 0 < int(pid) < 2**31:
        return False
    if int(pid) == os.getpid():
        return token not in _open_tokens
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _pid_space() -> str:
    """Equal in processes to which a process id means the same. Containers each have their own."""
    try:
        namespace = os.readlink("/proc/self/ns/pid")
    except OSError:
        namespace = ""
    return checksum(f"{kernel()} {socket.gethostname()} {namespace}".encode())[:8].hex()
