"""Where a filesystem store is."""

from pydantic import Field, field_validator

from tpf.model.section import Section


class Location(Section):
    root: str = Field(min_length=1)
    """A folder, relative to the pipeline file."""
    prefix: str = ""
    """What every key starts with, such as `incoming/`."""

    @field_validator("prefix")
    @classmethod
    def _below_root(cls, prefix: str) -> str:
        *folders, rest = prefix.split("/")
        if rest in (".", "..") or {"", ".", ".."}.intersection(folders):
            raise ValueError('expected a path below the root, such as "incoming/"')
        return prefix


class Config(Section):
    """The filesystem needs no configuration."""
