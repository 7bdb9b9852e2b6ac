"""From the paths and URLs that users give to back ends."""

import os
import re

from snapshot.storage.backends.base import Backend, Location
from snapshot.storage.backends.local import LocalBackend

# pathlib turns "s3://bucket" into "s3:/bucket", which must not become a local folder.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://|(s3):/")


def backend_at(location: Location) -> Backend:
    """The back end whose root is `location`."""
    text = _text(location)
    url = _URL.match(text)
    if url is None:
        return LocalBackend(os.path.realpath(os.path.expanduser(text)))
    if (url[1] or url[2]).lower() != "s3":
        raise ValueError(f"{text}: only local paths and s3:// URLs are supported")
    try:
        from snapshot.storage.backends.s3 import S3Backend
    except ModuleNotFoundError as error:
        if error.name != "obstore":
            raise
        raise ImportError(f"{text} needs obstore: pip install 'ray-snapshot[s3]'") from error
    return S3Backend.at(text[url.end() :])


def backend_around(location: Location) -> tuple[Backend, str]:
    """The back end of the folder that holds `location`, and its name there."""
    backend = backend_at(location)
    folder, _, name = backend.locate().rpartition("/")
    if folder == "s3:/":  # a whole bucket
        return backend, ""
    return backend_at(folder or "/"), name


def _text(location: Location) -> str:
    if not isinstance(location, str | bytes | os.PathLike):
        raise TypeError(f"expected a path or an s3:// URL, not {type(location).__name__}")
    text = os.fsdecode(location)
    if not text:
        raise ValueError("the path is empty")
    return text
