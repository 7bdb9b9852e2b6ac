"""Amazon S3 and its compatibles."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from obstore.store import S3Store

from snapshot.storage.backends.object_store import aws_credentials
from snapshot.storage.backends.object_store.service import Service, first_variable, retry_seconds


@dataclass(frozen=True)
class S3(Service):
    """A bucket, with the endpoint and the region that the AWS tools would use."""

    region: str | None
    bulk_delete: bool = True

    client_class = S3Store
    variable_prefixes = ("AWS_",)
    credentials_advice = (
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or renew the credentials of AWS_PROFILE"
    )
    permissions: ClassVar[dict[str, str]] = {
        "read": "s3:GetObject",
        "write": "s3:PutObject",
        "list": "s3:ListBucket",
        "delete": "s3:DeleteObject",
    }

    @classmethod
    def from_environment(cls, authority: str) -> Self:
        profile = aws_credentials.read_profile()
        endpoint = first_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        region = first_variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region")
        return cls(authority, endpoint or profile.get("endpoint_url"), retry_seconds(), region)

    def config(self) -> dict[str, Any]:
        return {
            "endpoint": self.endpoint,
            "region": self.region,
            "disable_bulk_delete": not self.bulk_delete,
            **aws_credentials.current(),
        }

    def forget_credentials(self) -> None:
        aws_credentials.forget()

    def without_bulk_delete(self) -> Self:
        return replace(self, bulk_delete=False)
