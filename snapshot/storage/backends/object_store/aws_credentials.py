"""Finds AWS credentials where the AWS tools keep them, and again whenever they are renewed.

With botocore, which comes with boto3, its provider chain does the search. Without it, the keys of a
profile are read here, and obstore finds the role of a pod, a container or an instance.
"""

import configparser
import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec

from snapshot.storage.backends.object_store.service import first_variable, is_on, variables

Keys = dict[str, str]
"""As obstore's settings. Empty where obstore finds the credentials itself."""

_KEYS = ("access_key_id", "secret_access_key", "session_token")
_ROLE_VARIABLES = (
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
)
_NEED_THE_SDK = ("role_arn", "sso_session", "sso_start_url", "credential_process", "login_session")
_SET_KEYS = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


@dataclass(frozen=True)
class _Search:
    """The result of one search, and the state of the variables and the files that it read."""

    variables: object
    files: object
    keys: Callable[[], Keys]


_lock = threading.Lock()
_last: _Search | None = None


def current() -> Keys:
    global _last
    if first_variable("AWS_ACCESS_KEY_ID") or is_on("AWS_SKIP_SIGNATURE"):
        return {}  # They come first in the SDK's chain too, which is slow to import.
    with _lock:
        environment, files = variables(("AWS_", "HOME")), list(map(_version, _files()))
        if _last is None or _last.variables != environment:
            _last = _Search(environment, files, _search())
        elif _last.files != files:
            # The file may be half written, and the earlier keys still good.
            with suppress(PermissionError, ValueError):
                _last = _Search(environment, files, _search())
        try:
            return _last.keys()
        except OSError:
            _last = None  # botocore may remember the failure, though the user has since logged in.
            raise


def forget() -> None:
    global _last
    with _lock:
        _last = None


def read_profile() -> dict[str, str]:
    name = _profile_name() or "default"
    settings: dict[str, str] = {}
    for path, section in zip(_files(), (f"profile {name}", name), strict=True):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read(path)
        except configparser.Error:
            # Its message quotes the line, which may hold a secret.
            raise ValueError(f"{path} is not a valid AWS settings file") from None
        for title in {name, section}.intersection(parser.sections()):
            settings.update(parser[title])
    return settings


def _search() -> Callable[[], Keys]:
    profile = read_profile()
    if find_spec("botocore") and (provider := _from_sdk()):
        return provider
    if first_variable(*_ROLE_VARIABLES):
        return dict
    name = _profile_name()
    if setting := next((setting for setting in _NEED_THE_SDK if setting in profile), None):
        reason = f"The AWS profile {name or 'default'!r} has {setting}: pip install boto3, or "
    elif "aws_access_key_id" in profile and "aws_secret_access_key" in profile:
        return {key: profile[f"aws_{key}"] for key in _KEYS if f"aws_{key}" in profile}.copy
    elif name:
        reason = f"The AWS profile {name!r} holds no keys; "
    elif is_on("AWS_EC2_METADATA_DISABLED"):  # obstore ignores it
        reason = "No S3 credentials; "
    else:
        return dict
    raise PermissionError(errno.EACCES, reason + _SET_KEYS)


def _from_sdk() -> Callable[[], Keys] | None:
    import botocore.session

    with _explaining_sdk():
        session = botocore.session.Session()
        # The caller retries. botocore would draw its pauses from the user's random generator.
        session.set_config_variable("max_attempts", 1)
        # A role needs a region, and botocore does not read AWS_REGION.
        region = first_variable("AWS_REGION") or session.get_config_variable("region")
        session.set_config_variable("region", region or "us-east-1")
        credentials = session.get_credentials()

    def keys() -> Keys:
        with _explaining_sdk():
            frozen = credentials.get_frozen_credentials()  # renews those that expire soon
        values = (frozen.access_key, frozen.secret_key, frozen.token)
        return {key: value for key, value in zip(_KEYS, values, strict=True) if value}

    return keys if credentials else None


@contextmanager
def _explaining_sdk() -> Iterator[None]:
    """A `ConnectionError` is worth another try, and a `PermissionError` is not."""
    from botocore import exceptions

    try:
        yield
    except Exception as error:
        reason = f"boto3 got no credentials for the AWS profile {_profile_name() or 'default'!r}: "
        reason += str(error).strip().rstrip(".")
        passing = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
        if isinstance(error, exceptions.ClientError):
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            passing = status >= 500 or status == 429 or "Throttl" in str(error)
        elif isinstance(error, exceptions.CredentialRetrievalError):
            passing = error.kwargs.get("provider") == "container-role"
        if passing:
            raise ConnectionError(errno.EHOSTUNREACH, reason) from None
        is_sso = isinstance(error, exceptions.SSOError | exceptions.TokenRetrievalError)
        advice = "run `aws sso login`" if is_sso else "correct the profile"
        raise PermissionError(errno.EACCES, f"{reason}; {advice}, or {_SET_KEYS}") from None


def _profile_name() -> str | None:
    return first_variable("AWS_DEFAULT_PROFILE", "AWS_PROFILE")


def _files() -> tuple[str, str]:
    config = first_variable("AWS_CONFIG_FILE") or "~/.aws/config"
    credentials = first_variable("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"
    return os.path.expanduser(config), os.path.expanduser(credentials)


def _version(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
