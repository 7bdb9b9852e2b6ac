"""Sends requests through obstore, with bounded retries, and turns failures into `OSError`s."""

import errno
import os
import random
import re
import time
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

from obstore import exceptions
from obstore.store import S3Store

from snapshot.storage.backends.s3.settings import Service, credentials

T = TypeVar("T")

_STATUS = re.compile(r"status code: (\d{3})")
_WORTH_RETRYING = {408, 409, 429}
_ERRNOS: list[tuple[Any, int]] = [
    ((exceptions.AlreadyExistsError, exceptions.PreconditionError), errno.EEXIST),
    ((exceptions.NotFoundError, FileNotFoundError), errno.ENOENT),
    ((exceptions.PermissionDeniedError, exceptions.UnauthenticatedError), errno.EACCES),
]


class PastTheEnd(OSError):
    """A range starts after the object's last byte."""


def send(service: Service, bucket: str, url: str, request: Callable[[S3Store], T]) -> T:
    """Run `request`, which must be safe to repeat. `url` is for messages.

    obstore retries single requests, but not a conditional put whose connection drops, nor a body
    that breaks off.
    """
    environment = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
    client = _client(service, bucket, environment, os.getpid())
    deadline, pause = time.monotonic() + service.retry_seconds, 0.05
    while True:
        try:
            return request(client)
        except (exceptions.BaseError, OSError) as error:
            failure, passing = _translate(error, url)
            if not passing or time.monotonic() + pause > deadline:
                raise failure from None
        time.sleep(random.SystemRandom().uniform(pause / 2, pause))  # not the user's generator
        pause = min(2 * pause, 4)


def _translate(error: Exception, url: str) -> tuple[OSError, bool]:
    """The error to raise, and whether another try may succeed."""
    text = " ".join(str(error).partition("Debug source")[0].split())[:600]
    status = int(match[1]) if (match := _STATUS.search(text)) else 0
    if "NoSuchBucket" in text:  # which must not pass for an empty store
        return OSError(errno.ENXIO, "No such bucket", url), False
    if status == 416:
        return PastTheEnd(), False
    if status in (401, 403):
        return OSError(errno.EACCES, text, url), False
    if status in _WORTH_RETRYING or "NoSuchUpload" in text:
        return OSError(errno.EIO, text, url), True
    for kinds, number in _ERRNOS:
        if isinstance(error, kinds):
            return OSError(number, os.strerror(number), url), False
    if status == 507:
        return OSError(errno.ENOSPC, text, url), False
    return OSError(errno.EIO, text, url), not (400 <= status < 500 or status == 501)


@lru_cache(maxsize=16)
def _client(service: Service, bucket: str, environment: object, pid: int) -> S3Store:
    """The last two key the cache: obstore reads variables once, and a fork needs its own."""
    known = {"endpoint": service.endpoint, "region": service.region, **credentials()}
    config: Any = {key: value for key, value in known.items() if value}
    patience = timedelta(seconds=max(service.retry_seconds, 1))
    options: Any = {"timeout": 2 * patience, "connect_timeout": min(patience, timedelta(seconds=5))}
    if service.endpoint and service.endpoint.startswith("http://"):
        options["allow_http"] = True
    return S3Store(
        bucket,
        config=config,
        client_options=options,
        retry_config={
            "max_retries": 3,
            "retry_timeout": patience,
            "backoff": {
                "init_backoff": timedelta(milliseconds=20),
                "max_backoff": timedelta(seconds=1),
                "base": 2,
            },
        },
    )
