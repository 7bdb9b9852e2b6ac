"""Picks the back end for a location, by its URL's scheme."""

import os

from snapshot.core.location import Location, resolve, split_url
from snapshot.storage.backends.base import Backend
from snapshot.storage.backends.local import LocalBackend

_CLOUDS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
"""By scheme. Each is also the name of the extra that installs what it needs."""


def backend_at(location: Location) -> Backend:
    """The back end whose root is `location`."""
    text = resolve(location)
    scheme, rest = split_url(text)
    if not scheme:
        return LocalBackend(os.path.realpath(text))
    if not (cloud := _CLOUDS.get(scheme)):
        raise ValueError(
            f"{text}: only local paths and s3://, gs://, az://, abfss:// and file:// URLs "
            "are supported"
        )
    try:
        from snapshot.storage.backends.object_store import ObjectStoreBackend
    except ModuleNotFoundError as error:
        if error.name != "obstore":
            raise
        raise ImportError(f"{text} needs obstore: pip install 'ray-snapshot[{cloud}]'") from error
    return ObjectStoreBackend.at(cloud, scheme, rest)


def backend_around(location: Location) -> tuple[Backend, str]:
    """The back end of the folder that holds `location`, and its name there."""
    backend = backend_at(location)
    folder, _, name = backend.locate().rpartition("/")
    if backend.remote and "://" not in folder:  # a whole bucket
        return backend, ""
    return backend_at(folder or "/"), name
