"""Azure Blob Storage, with or without Data Lake's hierarchical namespace."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from obstore.store import AzureStore

from snapshot.storage.backends.object_store.service import (
    Service,
    first_variable,
    is_on,
    retry_seconds,
)


@dataclass(frozen=True)
class Azure(Service):
    """A container of a storage account, named `CONTAINER` or `CONTAINER@ACCOUNT.dfs.DOMAIN`."""

    account: str | None

    client_class = AzureStore
    variable_prefixes = ("AZURE_", "AZURITE_", "IDENTITY_")
    credentials_advice = (
        "set AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or "
        "AZURE_STORAGE_CONNECTION_STRING, or run `az login` and set AZURE_USE_AZURE_CLI=true"
    )
    permissions: ClassVar[dict[str, str]] = {
        action: f"the role Storage Blob Data {role}, or a SAS token that allows it"
        for role, actions in (("Reader", ("read", "list")), ("Contributor", ("write", "delete")))
        for action in actions
    }
    may_have_folders = True

    @classmethod
    def from_environment(cls, authority: str) -> Self:
        container, _, host = authority.partition("@")
        account = (
            host.partition(".")[0]
            or first_variable("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT")
            or _connection_string().get("accountname")
        )
        if not container or not (account or is_on("AZURE_STORAGE_USE_EMULATOR")):
            raise ValueError(
                f"{authority!r} does not name an Azure container and its storage account: write "
                "abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX, "
                "or set AZURE_STORAGE_ACCOUNT_NAME for az://CONTAINER/PREFIX"
            )
        connection = _connection_string(account)
        endpoint = first_variable("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT")
        endpoint = endpoint or connection.get("blobendpoint")
        if not endpoint and "." in host:  # obstore speaks the Blob API, to Data Lake accounts too
            endpoint = f"https://{host.replace('.dfs.', '.blob.', 1)}"
        if not endpoint and "endpointsuffix" in connection:
            endpoint = f"https://{account}.blob.{connection['endpointsuffix']}"
        return cls(container, endpoint, retry_seconds(), account)

    def config(self) -> dict[str, Any]:
        """obstore reads the other variables itself, but not these two of the Azure CLI."""
        connection = _connection_string(self.account)
        return {
            "account_name": self.account,
            "endpoint": self.endpoint,
            "account_key": connection.get("accountkey") or first_variable("AZURE_STORAGE_KEY"),
            "sas_key": connection.get("sharedaccesssignature"),
        }


def _connection_string(account: str | None = None) -> dict[str, str]:
    """Its fields, by their names in lower case. Empty if it is for another account."""
    text = first_variable("AZURE_STORAGE_CONNECTION_STRING") or ""
    pairs = (field.strip().partition("=") for field in text.split(";"))
    fields = {name.lower(): value for name, _, value in pairs if value}
    if "blobendpoint" in fields and ".blob." in fields["blobendpoint"]:
        fields.setdefault("accountname", fields["blobendpoint"].split("//")[-1].partition(".")[0])
    return fields if account is None or fields.get("accountname", account) == account else {}
