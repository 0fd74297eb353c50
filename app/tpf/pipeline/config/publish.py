"""Where results go, and under which names."""

from typing import Any, Literal

from pydantic import Field

from tpf.connectors.upload_options import UploadOptions
from tpf.formats.options import WriteOptions
from tpf.model.section import Section
from tpf.pipeline.config.sources import ContractConfig
from tpf.pipeline.config.values import Count


class NamingConfig(Section):
    """How output objects are named."""

    key_template: str = Field("{groupKey}", min_length=1)
    """Takes `{groupKey}`, `{sourceKey}`, `{sourceStem}`, `{executionId}`, `{date}` (of admission,
    UTC; also as `{date:%Y/%m}`) and `{part}`. By default, with a `format`, its extension replaces
    the source's."""


class GroupingConfig(Section):
    """How items are divided among output objects."""

    by: str | None = None
    """The field that holds an item's group key. Without it or a mapper, the group key is the
    source key below its prefix."""
    max_open_groups: Count = 32
    """Groups held open at once. Further ones spill to disk."""


class TableLocation(Section):
    """Where a table's files are."""

    warehouse: str = Field(min_length=1)
    """A folder, or an `s3://` URL."""


class TargetConfig(Section):
    """A place where objects are published, or a table that rows are added to."""

    kind: Literal["object", "table"] = "object"
    """The kind of target."""
    provider: str
    """As for a source; `iceberg` for a table."""
    binding: str | None = None
    """The entry of `connectors` that says how to connect."""
    location: dict[str, Any] = Field(default_factory=dict)
    """As for a source; a missing folder is created. For a table, `warehouse`: a folder or an
    `s3://` URL."""
    naming: NamingConfig = Field(default_factory=NamingConfig)
    grouping: GroupingConfig = Field(default_factory=GroupingConfig)
    payload: WriteOptions = Field(default_factory=WriteOptions)
    on_conflict: Literal["newVersion", "fail", "overwrite"] = "newVersion"
    """When the key is taken. `newVersion`: a later version of the same source object takes it, and
    the earlier output moves under `.replaced/`; anything else fails. A constant key implies
    `overwrite`."""
    manifest: str | None = Field(None, min_length=1)
    """A key template for a listing of the execution's outputs, which is written last."""
    on_published: str | None = None
    """The import path of a function that is called at least once per published object, before
    success."""
    upload: UploadOptions = Field(default_factory=UploadOptions)
    table: str | None = None
    """For a table: `namespace.name`."""
    catalog: dict[str, str] = Field(default_factory=dict, repr=False)
    """For a table: pyiceberg catalog properties. Unset: a SQL catalog in the pipeline's
    Postgres."""
    partition_by: tuple[str, ...] = ()
    """For a table: the columns that partition it."""
    mode: Literal["append", "replaceSource", "overwritePartition"] = "append"
    """For a table: add the rows; replace the same source key's earlier rows in the partitions
    written; or replace all rows there, which needs `selection.mode: together`."""


class OutputConfig(Section):
    """What becomes of the items that leave the last step."""

    to: str
    """The target."""
    consumes: ContractConfig = Field(default_factory=ContractConfig)
    """What is published. The mapper groups and renders it."""
    rejects_to: str | None = None
    """A target for rejected items and their reasons."""
