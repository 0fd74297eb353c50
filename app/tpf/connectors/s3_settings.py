"""Where an S3 store is, and how to reach it."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from tpf.model.section import Section

_VARIABLE = r"^[A-Za-z_][A-Za-z0-9_]*$"


class Location(Section):
    bucket: str = Field(min_length=1)
    prefix: str = ""
    """What every key starts with, usually ending in `/`."""
    region: str | None = None


class Config(Section):
    """What is unset comes from the standard AWS settings."""

    # A secret that was pasted in by mistake must not come back in the error.
    model_config = ConfigDict(hide_input_in_errors=True)

    endpoint: str | None = None
    """The URL of an S3-compatible store."""
    region: str | None = None
    path_style: bool | None = None
    """Puts the bucket in the path, and not in the host name."""
    profile: str | None = None
    """A profile of the AWS configuration files."""
    access_key_id_env: str | None = Field(default=None, pattern=_VARIABLE)
    """The name of the variable that holds the access key id."""
    secret_access_key_env: str | None = Field(default=None, pattern=_VARIABLE)
    """The name of the variable that holds the secret access key."""
    session_token_env: str | None = Field(default=None, pattern=_VARIABLE)
    """The name of the variable that holds the session token."""

    @field_validator("endpoint")
    @classmethod
    def _plain_url(cls, endpoint: str | None) -> str | None:
        if endpoint is not None:
            url = urlsplit(endpoint)
            if url.scheme not in ("http", "https") or not url.hostname or url.username or url.query:
                raise ValueError("expected a URL such as https://host:9000, with no credentials")
        return endpoint

    @model_validator(mode="after")
    def _whole_credentials(self) -> Self:
        named = (self.access_key_id_env, self.secret_access_key_env)
        if (any(named) or self.session_token_env) and not all(named):
            raise ValueError("set both accessKeyIdEnv and secretAccessKeyEnv")
        return self
