"""Turns obstore's errors into `OSError`s, and says which are worth another try.

obstore gives the HTTP status and the service's error code only as part of its message.
"""

import errno
import os
import re
from dataclasses import dataclass
from enum import Enum, auto

from obstore import exceptions

from snapshot.storage.backends.object_store.service import Service

_STATUS = re.compile(r"non-2xx status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_CODE_OF_ONE_DELETE = re.compile(r"\(code: (\w+)\)$")
_MESSAGE = re.compile(r"<Message>(.*?)</Message>")
_REGION = re.compile(r"<Region>([\w-]+)</Region>")
_TIMED_OUT = re.compile(r"kind: Timeout\b|\bTimedOut\b")
_FETCHING_CREDENTIALS = re.compile(r"token request|az command|/latest/(api/token|meta-data)")
_ABORTING_AN_UPLOAD = re.compile(r"performing DELETE \S+\?uploadId=")
_UNUSABLE_ANSWER = re.compile(r"invalid (DeleteObjects|bulk delete) response|non-partial response")

_NO_BUCKET = {"NoSuchBucket", "ContainerNotFound", "FilesystemNotFound"}
_WRONG_REGION = {
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
    "InvalidRegion",
    "PermanentRedirect",
}
_BAD_CREDENTIALS = {
    "AuthenticationFailed",
    "AuthenticationRequired",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidAuthenticationInfo",
    "InvalidSecurity",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
}
_DENIED = {"AccessDenied", "AllAccessDisabled", "BlobImmutableDueToPolicy"}
_PASSING = {
    "BadDigest",  # These three: the body was cut or changed on its way.
    "IncompleteBody",
    "XAmzContentSHA256Mismatch",
    "InvalidBlockList",  # These two: an upload in parts has ended, and must start over.
    "NoSuchUpload",
    "ConditionalRequestConflict",
    "InternalError",
    "OperationAborted",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
}
_NO_SPACE = {"QuotaExceeded", "XMinioStorageFull"}


class PastTheEnd(OSError):
    """A range starts after the object's last byte."""


class Retry(Enum):
    """Whether and how a failed request is sent again."""

    NEVER = auto()
    AFTER_A_PAUSE = auto()
    WITH_MORE_TIME = auto()
    WITH_NEW_CREDENTIALS = auto()


@dataclass(frozen=True)
class _Reply:
    """What obstore's message tells of the server's answer."""

    status: int
    """0 if there was no answer, or it was a success with an error inside."""
    code: str
    region: str
    text: str
    """For people. Of an XML body it has only the code and the message: the rest may hold tokens."""
    is_of_one_delete: bool

    @classmethod
    def of(cls, error: Exception) -> "_Reply":
        text = " ".join(str(error).partition("\n\nDebug source")[0].split())
        status, code, message = (_last(field, text) for field in (_STATUS, _CODE, _MESSAGE))
        region, of_one = _last(_REGION, text), _last(_CODE_OF_ONE_DELETE, text)
        if code:
            text = f"{re.split(r'<[?]xml|<Error', text)[0].strip()} {code}: {message}"
        if of_one:  # Azure gives a status here, and S3 a code.
            status, code = (of_one, "") if of_one.isdecimal() else ("", of_one)
        text = text if len(text) < 700 else f"{text[:300]} ... {text[-400:]}"
        return cls(int(status or 0), code, region, text.rstrip(".: "), bool(of_one))


def translate(error: Exception, service: Service, action: str, url: str) -> tuple[OSError, Retry]:
    """`action` is a key of the service's `permissions`."""
    reply = _Reply.of(error)
    status, code, text = reply.status, reply.code, reply.text

    def failure(number: int, reason: str, retry: Retry = Retry.NEVER) -> tuple[OSError, Retry]:
        return OSError(number, reason, url), retry

    if _FETCHING_CREDENTIALS.search(text):
        lasting = (400 <= status < 500 and status not in (408, 429)) or "az command" in text
        retry = Retry.WITH_NEW_CREDENTIALS if lasting else Retry.AFTER_A_PAUSE
        return failure(errno.EACCES, f"No credentials: {text}; {service.credentials_advice}", retry)
    if code in _NO_BUCKET:  # which must not pass for an empty store
        return failure(errno.ENXIO, "No such bucket")
    if code in _WRONG_REGION or "redirect without LOCATION" in text:
        region = reply.region or "the bucket's region"
        return failure(errno.ENXIO, f"The bucket is in another region: set AWS_REGION to {region}")
    if code == "RequestTimeTooSkewed":
        return failure(errno.EACCES, f"{text}; set this machine's clock")
    if code in _BAD_CREDENTIALS or status == 401:
        reason = f"{text}; {service.credentials_advice}"
        return failure(errno.EACCES, reason, Retry.WITH_NEW_CREDENTIALS)
    if code in _NO_SPACE or status == 507:
        return failure(errno.ENOSPC, text)
    if _ABORTING_AN_UPLOAD.search(text):  # obstore reports this in place of the upload's failure
        return failure(errno.EIO, f"An upload failed, and then: {text}", Retry.AFTER_A_PAUSE)
    if code in _DENIED or status == 403:
        needed = service.permissions[action]
        return failure(errno.EACCES, f"{text}; to {action} here, the credentials need {needed}")
    if status == 416:
        return PastTheEnd(), Retry.NEVER
    if code in _PASSING or status in (408, 429):
        return failure(errno.EIO, text, Retry.AFTER_A_PAUSE)
    if status == 409 and code != "BlobAlreadyExists":
        # Azure's conflicts last, as with an archived blob. S3's are with a request under way.
        if reply.is_of_one_delete or code.startswith(("Blob", "Container", "Directory")):
            return failure(errno.EBUSY, text)
        return failure(errno.EIO, text, Retry.AFTER_A_PAUSE)
    if isinstance(error, exceptions.AlreadyExistsError | exceptions.PreconditionError):
        return failure(errno.EEXIST, os.strerror(errno.EEXIST))
    if isinstance(error, exceptions.NotFoundError | FileNotFoundError) or code == "NoSuchKey":
        return failure(errno.ENOENT, os.strerror(errno.ENOENT))
    if 300 <= status < 500 or status == 501 or _UNUSABLE_ANSWER.search(text):
        return failure(errno.EINVAL, text)
    if reply.is_of_one_delete and not status:
        return failure(errno.EPERM, text)
    if not status and _TIMED_OUT.search(str(error)):
        reason = f"{text}; it timed out: on a slow link, raise SNAPSHOT_RETRY_SECONDS"
        return failure(errno.ETIMEDOUT, reason, Retry.WITH_MORE_TIME)
    return failure(errno.EIO, text, Retry.AFTER_A_PAUSE)


def _last(field: re.Pattern[str], text: str) -> str:
    """The object's name comes earlier in the message, and may look like anything."""
    return ["", *field.findall(text)][-1]
