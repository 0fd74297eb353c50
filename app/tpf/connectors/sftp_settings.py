"""The `location` and `config` of an SFTP server."""

from typing import Self

from pydantic import Field, model_validator

from tpf.connectors.secret import Variable, at_most_one
from tpf.model.section import Seconds, Section


class Location(Section):
    root: str = Field(".", min_length=1)
    """A folder on the server: absolute, or relative to the login folder."""
    prefix: str = ""


class Config(Section):
    """Names the server, what its host key must be, and a key or a password (or both)."""

    host: str = Field(pattern=r"^[^\s/@]+$")
    port: int = Field(22, ge=1, le=65535)
    username: str
    host_key: str | None = None
    """The server's public key, such as `ssh-ed25519 AAAA...`; several go on separate lines."""
    known_hosts_file: str | None = None
    """A file in OpenSSH's known_hosts format."""
    password_env: Variable | None = None
    password_file: str | None = None
    private_key_env: Variable | None = None
    private_key_file: str | None = None
    passphrase_env: Variable | None = None
    passphrase_file: str | None = None
    timeout: Seconds = Field(30, gt=0)
    """The deadline of each call to the server. One call moves at most 1 MiB."""

    @model_validator(mode="after")
    def _checked_both_ways(self) -> Self:
        at_most_one(self, "host_key", "known_hosts_file", required=True)
        password = at_most_one(self, "password_env", "password_file")
        key = at_most_one(self, "private_key_env", "private_key_file")
        if not password and not key:
            raise ValueError("set privateKeyFile, privateKeyEnv, passwordFile or passwordEnv")
        if at_most_one(self, "passphrase_env", "passphrase_file") and not key:
            raise ValueError("a passphrase needs privateKeyFile or privateKeyEnv")
        return self
