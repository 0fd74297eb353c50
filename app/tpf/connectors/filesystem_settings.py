"""Where a filesystem store is."""

from pydantic import Field

from tpf.model.section import Section


class Location(Section):
    root: str = Field(min_length=1)
    """A folder, relative to the pipeline file."""
    prefix: str = ""
    """A folder below the root."""


class Config(Section):
    """The filesystem needs no configuration."""
