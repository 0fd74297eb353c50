"""The `location` and `config` of Google Cloud Storage."""

from typing import Self

from pydantic import Field, model_validator

from tpf.connectors.secret import Endpoint, Variable, at_most_one
from tpf.model.section import Seconds, Section


class Location(Section):
    bucket: str = Field(pattern=r"^[a-z0-9][a-z0-9._-]*$")
    prefix: str = ""


class Config(Section):
    """With no way to authenticate named, Application Default Credentials are used."""

    credentials_file: str | None = None
    """A file that holds a service account's JSON key."""
    credentials_env: Variable | None = None
    """The variable that holds a service account's JSON key."""
    anonymous: bool = False
    """Sends no credentials: for public buckets and emulators."""
    endpoint: Endpoint = "https://storage.googleapis.com"
    timeout: Seconds = Field(60, gt=0)
    """How long the service may stay silent in one request."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        at_most_one(self, "credentials_file", "credentials_env", "anonymous")
        return self
