"""Sends requests through obstore, with bounded retries."""

import errno
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

from obstore import exceptions

from snapshot.storage.backends.object_store.failures import Retry, translate
from snapshot.storage.backends.object_store.forks import check_not_forked
from snapshot.storage.backends.object_store.service import Client, Service, variables

T = TypeVar("T")

_slow_links: set[Service] = set()
"""Those on which a request needed the long timeout. Later requests start with it."""


@dataclass(frozen=True)
class _Failed:
    """The outcome of a try that did not succeed."""

    error: OSError
    retry: Retry


def send(service: Service, action: str, url: str, request: Callable[[Client], T]) -> T:
    """Run `request`, which must be safe to repeat. `action` and `url` are for messages.

    obstore retries single requests, but not a conditional put whose connection drops, nor any
    answer with status 400. A stalled request cannot be told from a slow one. So requests get a
    short timeout while `retry_seconds` last, and one that still times out gets a long one.
    """
    check_not_forked(url)
    short, long = max(service.retry_seconds / 3, 1), 2 * max(service.retry_seconds, 1)
    timeout = long if service in _slow_links else short
    deadline, pause = time.monotonic() + service.retry_seconds, 0.05
    is_first, renewed = True, False
    while True:
        began = time.monotonic()
        outcome = _try(service, action, url, request, timeout)
        if not isinstance(outcome, _Failed):
            if timeout == long and time.monotonic() - began > short:
                _slow_links.add(service)
            return outcome
        if outcome.retry is Retry.WITH_NEW_CREDENTIALS and not renewed:
            service.forget_credentials()
            _client.cache_clear()  # obstore reads key files once, and keeps its tokens
            renewed = True
            continue
        if outcome.retry in (Retry.NEVER, Retry.WITH_NEW_CREDENTIALS):
            raise outcome.error
        if time.monotonic() + pause > deadline:
            if outcome.retry is Retry.WITH_MORE_TIME and timeout == short:
                timeout = long
            elif not is_first:  # A large upload takes longer than the retries may.
                raise outcome.error
        time.sleep(random.SystemRandom().uniform(pause / 2, pause))  # not the user's generator
        is_first, pause = False, min(2 * pause, 4)


def _try(
    service: Service, action: str, url: str, request: Callable[[Client], T], timeout: float
) -> T | _Failed:
    try:
        config = tuple(item for item in service.config().items() if item[1])
        client = _client(service, config, timeout, variables(service.variable_prefixes))
    except OSError as error:
        error.filename = url
        passing = isinstance(error, ConnectionError)
        return _Failed(error, Retry.AFTER_A_PAUSE if passing else Retry.NEVER)
    except exceptions.BaseError as error:
        cause = str(error).partition("\n")[0]
        reason = f"The settings or credentials are unusable: {cause}; {service.credentials_advice}"
        return _Failed(OSError(errno.EACCES, reason, url), Retry.NEVER)
    try:
        return request(client)
    except (exceptions.BaseError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # from a local file or a signal's handler
            raise
        return _Failed(*translate(error, service, action, url))


@lru_cache(maxsize=16)
def _client(
    service: Service, config: tuple[tuple[str, Any], ...], timeout: float, environment: object
) -> Client:
    """`environment` only keys the cache: obstore reads the variables when it makes a client."""
    options: dict[str, Any] = {
        "timeout": timedelta(seconds=timeout),
        "connect_timeout": timedelta(seconds=min(timeout, 5)),
    }
    if service.endpoint and service.endpoint.startswith("http://"):
        options["allow_http"] = True
    return service.client_class(
        service.bucket,
        config=dict(config),
        client_options=options,
        retry_config={
            "max_retries": 3,
            "retry_timeout": timedelta(seconds=max(service.retry_seconds, 1)),
            "backoff": {
                "init_backoff": timedelta(milliseconds=20),
                "max_backoff": timedelta(seconds=1),
                "base": 2,
            },
        },
    )
