"""Google Cloud Storage, through its XML API."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from obstore.store import GCSStore

from snapshot.storage.backends.object_store.service import Service, first_variable, retry_seconds


@dataclass(frozen=True)
class GoogleCloudStorage(Service):
    """A bucket. obstore finds the application default credentials, and renews its tokens."""

    is_emulator: bool

    client_class = GCSStore
    variable_prefixes = ("GOOGLE_", "SERVICE_ACCOUNT", "GCE_METADATA_")
    credentials_advice = (
        "set GOOGLE_APPLICATION_CREDENTIALS to a service account's key file, "
        "or run `gcloud auth application-default login`"
    )
    permissions: ClassVar[dict[str, str]] = {
        "read": "storage.objects.get",
        "write": "storage.objects.create and the rest of the role Storage Object User",
        "list": "storage.objects.list",
        "delete": "storage.objects.delete",
    }
    has_bulk_delete = False

    @classmethod
    def from_environment(cls, authority: str) -> Self:
        emulator = first_variable("STORAGE_EMULATOR_HOST")
        if emulator and "://" not in emulator:
            emulator = f"http://{emulator}"
        endpoint = emulator or first_variable("GOOGLE_BASE_URL")
        return cls(authority, endpoint and endpoint.rstrip("/"), retry_seconds(), bool(emulator))

    def config(self) -> dict[str, Any]:
        # Even with `skip_signature`, obstore would fetch real credentials for each write.
        return {"base_url": self.endpoint, "bearer_token": self.is_emulator and "emulator"}
