"""Where the pipeline keeps payloads of its own."""

from typing import Literal, Self

from pydantic import model_validator

from tpf.model.section import Section
from tpf.pipeline.config.values import Url


class FilesystemRepository(Section):
    """A repository in a folder."""

    root: str
    """The folder, which is created if missing."""


class S3Repository(Section):
    """A repository in a bucket."""

    bucket: str
    """The bucket."""
    prefix: str = ""
    """The start of every key."""
    region: str | None = None
    """The bucket's region."""
    endpoint_override: Url | None = None
    """The address of an S3-compatible store."""
    path_style: bool = False
    """Whether the bucket goes in the path, and not in the host name."""


class RepositoryConfig(Section):
    """Holds referenced fields and retained inputs, under their checksums."""

    provider: Literal["filesystem", "s3"]
    """Which of the two sections below applies."""
    filesystem: FilesystemRepository | None = None
    s3: S3Repository | None = None
    verify_checksum: bool = True
    """Whether a payload's checksum is verified on every read."""

    @model_validator(mode="after")
    def _section_fits(self) -> Self:
        given = {name for name in ("filesystem", "s3") if getattr(self, name)}
        if given != {self.provider}:
            raise ValueError(f"provider: {self.provider} takes a {self.provider} section, only")
        return self
