"""Open files. A file's contents are never saved, and a load never shortens one."""

import fcntl
import gc
import io
import os
import stat
import sys
from typing import Any

from registry import Refusal, Registrar, on_failure
from snapshot.core.holdings import FILES

registrar = Registrar("snapshot.files")

_REOPEN = "list it in transient= and reopen it in after_restore()"
_STANDARD = ("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__")
"""What a tee writes to is `sys.__stdout__`. By then `sys.stdout` is the tee itself."""
_NEWLINES = ("", "\n", "\r", "\r\n")


def _get_state(file: Any) -> dict[str, Any]:
    for name in _STANDARD:
        if file is getattr(sys, name):
            return {"standard": name}
    text = isinstance(file, io.TextIOWrapper)
    binary = file.buffer if text else file
    raw = getattr(binary, "raw", binary)
    if not isinstance(raw, io.FileIO):
        raise Refusal(f"it is not over a plain file: {_REOPEN}")
    state = {
        "mode": raw.mode,
        "buffered": binary is not raw,
        "text": _text_options(file) if text else None,
    }
    if file.closed:
        return state | {"path": raw.name, "closed": True}
    path = _path_of(raw)
    try:
        # Before the flush, after which a file that is being looped over would give a wrong answer.
        position = file.tell()
    except OSError as error:
        raise Refusal(
            "a loop over it hides its position: read it with readline(), or build it with a recipe"
        ) from error
    if file.writable():
        file.flush()
    # A log stays one, even if someone else has added to it since this process last did.
    is_log = not raw.readable() and bool(fcntl.fcntl(raw, fcntl.F_GETFL) & os.O_APPEND)
    at_end = is_log or position == os.fstat(raw.fileno()).st_size
    return state | {"path": path, "closed": False, "position": position, "at_end": at_end}


def _text_options(file: io.TextIOWrapper) -> dict[str, Any]:
    # It has no attribute for `newline`. Among what it refers to, that comes just before `errors`.
    strings = [value for value in gc.get_referents(file) if type(value) is str]
    before = strings[: strings.index(file.errors)] if file.errors in strings else []
    return {
        "encoding": file.encoding,
        "errors": file.errors,
        "newline": next((value for value in before if value in _NEWLINES), None),
        "line_buffering": file.line_buffering,
        "write_through": file.write_through,
    }


def _path_of(raw: io.FileIO) -> str:
    """Where the file is now. Its name may be relative to an earlier folder, or a descriptor."""
    status = os.fstat(raw.fileno())
    candidates = [os.path.realpath(f"/proc/self/fd/{raw.fileno()}")]
    if not isinstance(raw.name, int):
        candidates.insert(0, os.path.abspath(os.fsdecode(raw.name)))
    for path in candidates:
        reopens = stat.S_ISREG(status.st_mode) or path == os.devnull
        if reopens and os.path.exists(path) and os.path.samestat(os.stat(path), status):
            return path
    raise Refusal(f"it is a pipe, a device or a file that has no name any more: {_REOPEN}")


def _rebuild(state: dict[str, Any]) -> Any:
    if "standard" in state:
        return getattr(sys, state["standard"])
    mode, path = state["mode"], state["path"]
    if state["closed"]:
        file = _layered(io.FileIO(os.devnull, mode.replace("x", "w")), state)
        file.close()
        return file
    writes = mode != "rb"
    if writes and mode != "rb+":
        os.makedirs(os.path.dirname(path), exist_ok=True)
    # What was only ever written at its end is a log: its lines go after whatever is there by now.
    appends = "a" in mode or (writes and state["at_end"] and ("+" not in mode or state["text"]))

    def opener(path: str, flags: int) -> int:
        flags &= ~(os.O_TRUNC | os.O_EXCL)
        return os.open(path, flags | (os.O_APPEND | os.O_CREAT if appends else 0), 0o666)

    raw = io.FileIO(path, mode, opener=opener)
    on_failure(raw.close)
    if writes and state["at_end"]:
        # Before the text layer is made, which would otherwise start with a byte order mark.
        raw.seek(0, os.SEEK_END)
        return _layered(raw, state)
    file = _layered(raw, state)
    file.seek(state["position"])
    if raw.tell() > os.fstat(raw.fileno()).st_size:
        raise ValueError(f"{path} is now shorter than the position at which it was saved")
    return file


def _layered(raw: io.FileIO, state: dict[str, Any]) -> Any:
    raw.name = state["path"]  # type: ignore[misc,unused-ignore]
    file: Any = raw
    if state["buffered"]:
        both = raw.readable() and raw.writable()
        layer = (
            io.BufferedRandom
            if both
            else io.BufferedReader
            if raw.readable()
            else io.BufferedWriter
        )
        file = layer(raw)
    if state["text"] is not None:
        file = io.TextIOWrapper(file, **state["text"])
        file.mode = state["mode"].replace("b", "")
    return file


for _cls in FILES:
    registrar.adapter(
        _cls,
        get_state=_get_state,
        rebuild=_rebuild,
        subclasses=_cls is io.TextIOWrapper,
    )
