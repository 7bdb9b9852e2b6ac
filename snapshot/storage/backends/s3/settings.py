"""Finds the endpoint and the credentials where the AWS tools keep them."""

import configparser
import errno
import os
from dataclasses import dataclass
from typing import Self

_KEYS = ("access_key_id", "secret_access_key", "session_token")

# Any of these lets obstore find credentials by itself, with no call to the metadata service.
_CREDENTIAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_SKIP_SIGNATURE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
)


@dataclass(frozen=True)
class Service:
    """Which server to talk to. It travels to actors; credentials never do."""

    endpoint: str | None
    region: str | None
    retry_seconds: float
    """For how long a request that fails is tried again."""

    @classmethod
    def from_environment(cls) -> Self:
        profile = _profile()
        endpoint = _first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        region = _first("AWS_REGION", "AWS_DEFAULT_REGION")
        return cls(
            endpoint or profile.get("endpoint_url"),
            region or profile.get("region"),
            _retry_seconds(),
        )


def credentials() -> dict[str, str]:
    """obstore's settings for this process's credentials. Empty where it finds them itself."""
    if _first(*_CREDENTIAL_VARIABLES):
        return {}
    profile = _profile()
    if "aws_access_key_id" in profile:
        return {key: profile[f"aws_{key}"] for key in _KEYS if f"aws_{key}" in profile}
    if name := _first("AWS_PROFILE"):
        reason = f"The AWS profile {name!r} holds no keys"
    elif os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":  # obstore ignores it
        reason = "No S3 credentials"
    else:
        return {}
    raise PermissionError(
        errno.EACCES, f"{reason}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    )


def _profile() -> dict[str, str]:
    name = _first("AWS_PROFILE") or "default"
    settings: dict[str, str] = {}
    for path, section in (
        (_first("AWS_CONFIG_FILE") or "~/.aws/config", f"profile {name}"),
        (_first("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials", name),
    ):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read(os.path.expanduser(path))
        except configparser.Error:
            # Its message quotes the line, which may hold a secret.
            raise ValueError(f"{path} is not a valid AWS settings file") from None
        for title in {name, section}.intersection(parser.sections()):
            settings.update(parser[title])
    return settings


def _retry_seconds() -> float:
    text = _first("SNAPSHOT_S3_RETRY_SECONDS") or "30"
    if not text.replace(".", "", 1).isdecimal():
        raise ValueError(f"SNAPSHOT_S3_RETRY_SECONDS must be a number of seconds, not {text!r}")
    return float(text)


def _first(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)
