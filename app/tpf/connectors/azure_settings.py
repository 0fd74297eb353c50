"""The `location` and `config` of Azure Blob Storage."""

from typing import Self

from pydantic import Field, model_validator

from tpf.connectors.secret import Endpoint, Variable, at_most_one
from tpf.model.section import Seconds, Section


class Location(Section):
    container: str = Field(pattern=r"^\$?[a-z0-9][a-z0-9-]*$")
    prefix: str = ""


class Config(Section):
    """Names exactly one way to authenticate."""

    account: str | None = Field(None, pattern=r"^[a-z0-9]{3,24}$")
    """The storage account. A connection string holds its own."""
    endpoint: Endpoint | None = None
    """Replaces https://ACCOUNT.blob.core.windows.net."""
    sas_token_env: Variable | None = None
    sas_token_file: str | None = None
    account_key_env: Variable | None = None
    account_key_file: str | None = None
    connection_string_env: Variable | None = None
    connection_string_file: str | None = None
    managed_identity: bool = False
    """Uses the machine's managed identity, or the pod's workload identity."""
    client_id: str | None = None
    """Chooses a user-assigned managed identity."""
    timeout: Seconds = Field(60, gt=0)
    """How long the service may stay silent in one request."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        whole = ("connection_string_env", "connection_string_file")
        ways = ("sas_token_env", "sas_token_file", "account_key_env", "account_key_file", *whole)
        way = at_most_one(self, *ways, "managed_identity", required=True)
        if way in whole:
            if self.account or self.endpoint:
                raise ValueError("a connection string holds the account and endpoint: remove them")
        elif not self.account:
            raise ValueError("set account, the name of the storage account")
        if self.client_id and not self.managed_identity:
            raise ValueError("clientId needs managedIdentity: true")
        return self
