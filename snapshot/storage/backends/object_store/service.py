"""What one cloud's object store must say about itself. All else is the same for every cloud."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

from obstore.store import AzureStore, GCSStore, S3Store

Client: TypeAlias = S3Store | GCSStore | AzureStore


@dataclass(frozen=True)
class Service(ABC):
    """One bucket of one server. It travels to actors; credentials never do."""

    bucket: str
    endpoint: str | None
    retry_seconds: float
    """For how long a request that fails is tried again."""

    client_class: ClassVar[Any]
    variable_prefixes: ClassVar[tuple[str, ...]]
    """Of the environment variables that obstore reads when it makes a client."""
    credentials_advice: ClassVar[str]
    permissions: ClassVar[dict[str, str]]
    """What the cloud calls the right to `read`, `write`, `list` and `delete`."""
    has_bulk_delete: ClassVar[bool] = True
    may_have_folders: ClassVar[bool] = False
    """Whether an empty folder may outlast its last object."""

    @classmethod
    @abstractmethod
    def from_environment(cls, authority: str) -> Self:
        """For what stands between a URL's `//` and its next `/`."""

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """obstore's settings, with the credentials that this process has now. Called often."""

    def forget_credentials(self) -> None:  # noqa: B027
        """The server has refused them, so `config` must look for them again."""

    def without_bulk_delete(self) -> Self:
        """The same service, with a plain request for each object where obstore can send one."""
        return self


def first_variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def is_on(*names: str) -> bool:
    return (first_variable(*names) or "").lower() in ("1", "true", "on", "yes", "y")


def variables(prefixes: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(prefixes))


def retry_seconds() -> float:
    for name in ("SNAPSHOT_RETRY_SECONDS", "SNAPSHOT_S3_RETRY_SECONDS"):
        if text := os.environ.get(name):
            if not text.replace(".", "", 1).isdecimal():
                raise ValueError(f"{name} must be a number of seconds, not {text!r}")
            return float(text)
    return 30.0
