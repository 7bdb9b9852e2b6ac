"""Reads the paths and URLs that users give. Every call that takes one comes here first."""

import os
import re
import warnings
from typing import TypeAlias
from urllib.parse import unquote

from snapshot.errors import SnapshotAdvice

Location: TypeAlias = str | os.PathLike[str]

# pathlib turns "s3://bucket" into "s3:/bucket", which must not become a local folder.
_URL = re.compile(r"([a-z][a-z0-9+.-]+)://|(s3a?|gc?s|az|abfss?|hdfs|https?|file):/", re.IGNORECASE)


def resolve(location: Location) -> str:
    """A URL or an absolute path: the same place in any process and from any working folder."""
    if not isinstance(location, str | bytes | os.PathLike):
        raise TypeError(f"expected a path or a URL, not {type(location).__name__}")
    text = os.fsdecode(location)
    if not text:
        raise ValueError("the path is empty")
    scheme, rest = split_url(text)
    if scheme == "file":
        meant = _path_of_file_url(text)
    else:
        meant = f"{scheme}://{rest}" if scheme else os.path.abspath(os.path.expanduser(text))
    literal = meant if "://" in text else os.path.abspath(text)
    if literal == meant or not os.path.exists(literal):
        return meant
    # Release 0.1 took `~` and `s3:` for the names of folders, and a run that lies there must go on.
    warnings.warn(
        f"{text} means {meant}, but {literal} exists and is used in its place: "
        "move it there, or give its full path",
        SnapshotAdvice,
        stacklevel=3,
    )
    return literal


def split_url(text: str) -> tuple[str, str]:
    """The scheme in lower case and all that follows it. A local path has an empty scheme."""
    url = _URL.match(text)
    return ("", text) if url is None else ((url[1] or url[2]).lower(), text[url.end() :])


def _path_of_file_url(url: str) -> str:
    """The reverse of `Path.as_uri`."""
    path = url.partition(":")[2]
    if path.startswith("//"):
        host, slash, rest = path[2:].partition("/")
        if host.lower() not in ("", "localhost") or not slash:
            raise ValueError(f"{url} names no path on this machine: write file:///ABSOLUTE/PATH")
        path = rest
    return os.path.abspath("/" + unquote(path, errors="surrogateescape").lstrip("/"))
