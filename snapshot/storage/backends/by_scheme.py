"""Picks the back end for a location, by its URL's scheme."""

import os

from snapshot.core.location import Location, resolve, split_url
from snapshot.storage.backends.base import Backend
from snapshot.storage.backends.local import LocalBackend


def backend_at(location: Location) -> Backend:
    """The back end whose root is `location`."""
    text = resolve(location)
    scheme, rest = split_url(text)
    if not scheme:
        return LocalBackend(os.path.realpath(text))
    if scheme != "s3":
        raise ValueError(f"{text}: only local paths and s3:// URLs are supported")
    try:
        from snapshot.storage.backends.s3 import S3Backend
    except ModuleNotFoundError as error:
        if error.name != "obstore":
            raise
        raise ImportError(f"{text} needs obstore: pip install 'ray-snapshot[s3]'") from error
    return S3Backend.at(rest)


def backend_around(location: Location) -> tuple[Backend, str]:
    """The back end of the folder that holds `location`, and its name there."""
    backend = backend_at(location)
    folder, _, name = backend.locate().rpartition("/")
    if folder == "s3:/":  # a whole bucket
        return backend, ""
    return backend_at(folder or "/"), name
