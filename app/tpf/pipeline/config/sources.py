"""Where objects come from, and what the pipeline makes of them."""

import re
from datetime import UTC, datetime
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationInfo, field_validator, model_validator

from tpf.formats.options import ReadOptions
from tpf.model.section import Seconds, Section
from tpf.pipeline.config.values import Count, Period

IdentityField = Literal[
    "provider", "container", "key", "etag", "versionId", "lastModified", "sizeBytes"
]

_LOCAL = ("filesystem", "stdio")
_SETTLE = {"sftp": 60.0, "s3": 0.0, "gcs": 0.0, "azure": 0.0, "stdio": 0.0}


class ConnectorConfig(Section):
    """A named connection to a provider, which sources and targets bind to."""

    provider: str
    """A provider's name, with or without `.objects`."""
    version: Literal[1] = 1
    """The provider's major version."""
    config: dict[str, Any] = Field(default_factory=dict)
    """The endpoint, the account, and the names of the variables or files that hold secrets."""

    @field_validator("provider")
    @classmethod
    def _bare_name(cls, provider: str) -> str:
        return provider.removesuffix(".objects")


class FilterConfig(Section):
    """Which objects are inputs. Dot-files and temporary names never are."""

    include: tuple[str, ...] = ()
    """Globs on the key below the prefix: `*` stays in one folder, `**/` is any number of
    folders. Unset: all."""
    exclude: tuple[str, ...] = ()
    """Globs for keys to leave out."""
    case_sensitive: bool = False
    """Whether the globs tell upper from lower case."""
    modified_after: datetime | None = None
    """A fixed start date: older objects are skipped. UTC, unless it has an offset."""

    def compile(self, *patterns: str) -> re.Pattern[str]:
        """An expression that matches the keys, below the prefix, that any of these globs does."""
        from wcmatch import glob

        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
        flags |= glob.CASE if self.case_sensitive else glob.IGNORECASE
        return re.compile("|".join(glob.translate(list(patterns), flags=flags)[0]))

    @field_validator("modified_after")
    @classmethod
    def _aware(cls, moment: datetime | None) -> datetime | None:
        return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment


class PollConfig(Section):
    """When to look for new objects, and when one is ready."""

    enabled: bool = True
    """Whether `tpf serve` polls this source by itself."""
    interval: Period = Field(10.0, json_schema_extra={"default": "PT10S; PT1M for remote stores"})
    """The time between polls."""
    schedule: str | None = None
    """A cron expression, in place of `interval`."""
    timezone: str = "UTC"
    """The IANA time zone of `schedule`."""
    watch: bool = True
    """Whether file-system events wake the poller early."""
    batch_size: Count = 500
    """New objects per admission. A poll goes on until none is left."""
    max_files: Count | None = None
    """A cap on new objects per poll, oldest first."""
    settle: Seconds = Field(2.0, json_schema_extra={"default": "PT2S; PT1M on SFTP"})
    """How long a file's size and time must hold still. Set PT0S for senders that rename."""
    done_file: str | None = None
    """A marker that must exist before an object is admitted, such as `{key}.done` or `_SUCCESS`."""

    @field_validator("schedule")
    @classmethod
    def _cron(cls, schedule: str | None) -> str | None:
        if schedule is not None:
            from cronsim import CronSim, CronSimError

            try:
                CronSim(schedule, datetime.now(UTC))
            except CronSimError as error:
                raise ValueError(f'expected cron, as in "30 7 * * *" ({error})') from None
        return schedule

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("expected a time zone such as UTC or Europe/Madrid") from None
        return name

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if self.schedule and "interval" in self.model_fields_set:
            raise ValueError("set either interval or schedule, not both")
        if not self.schedule and "timezone" in self.model_fields_set:
            raise ValueError("timezone needs a schedule")
        return self


class IdentityConfig(Section):
    """What makes an object new."""

    fields: tuple[IdentityField, ...] = Field(
        ("provider", "container", "key", "etag"), min_length=1
    )
    """Objects that agree in all of these are one input. Add `lastModified` where every arrival is
    new work, even with equal bytes."""


class SourcePayload(ReadOptions):
    """How an object's content reaches the pipeline."""

    mode: Literal["reference", "text", "records"] = "reference"
    """`reference` passes the object, `text` its decoded content, `records` a stream of its rows."""
    max_bytes: Count | None = None
    """A larger object fails its execution."""
    retain: bool = False
    """Copy the bytes to the repository at admission, for senders that overwrite their files."""


class AfterConfig(Section):
    """What becomes of an object once its execution has succeeded."""

    strategy: Literal["none", "archive", "delete"] = "none"
    """Leave it, move it under `prefix`, or delete it."""
    prefix: str | None = Field(None, min_length=1)
    """Where archived objects go, within the source's root or bucket."""

    @field_validator("prefix")
    @classmethod
    def _is_a_folder(cls, prefix: str | None) -> str | None:
        return prefix and prefix.removeprefix("./").removesuffix("/") + "/"

    @model_validator(mode="after")
    def _prefix_fits(self) -> Self:
        if (self.strategy == "archive") != (self.prefix is not None):
            raise ValueError("strategy: archive and a prefix, such as processed/, go together")
        if self.prefix and {"", ".", ".."} & set(self.prefix[:-1].split("/")):
            raise ValueError("the prefix must stay inside the source's root or bucket")
        return self


class SourceConfig(Section):
    """A place where objects arrive."""

    kind: Literal["object"] = "object"
    """The kind of source."""
    provider: str
    """`filesystem`, `s3`, `gcs`, `azure`, `sftp`, `stdio`, or one that a package adds."""
    binding: str | None = None
    """The entry of `connectors` that says how to connect."""
    location: dict[str, Any] = Field(default_factory=dict)
    """The provider's folder, or bucket and prefix. Paths start at the pipeline file's folder."""
    filter: FilterConfig = Field(default_factory=FilterConfig)
    poll: PollConfig = Field(default_factory=PollConfig, validate_default=True)
    identity: IdentityConfig = Field(default_factory=IdentityConfig)
    payload: SourcePayload = Field(default_factory=SourcePayload)
    after: AfterConfig = Field(default_factory=AfterConfig)

    @field_validator("after")
    @classmethod
    def _archive_apart(cls, after: AfterConfig, info: ValidationInfo) -> AfterConfig:
        prefix = str(info.data.get("location", {}).get("prefix", ""))
        if after.prefix and f"{prefix}/".startswith(after.prefix):
            raise ValueError("the archive would hold the source's own prefix: choose another one")
        return after

    @field_validator("poll")
    @classmethod
    def _provider_defaults(cls, poll: PollConfig, info: ValidationInfo) -> PollConfig:
        provider = info.data.get("provider", "")
        defaults = {
            "interval": poll.interval if provider in _LOCAL else 60.0,
            "settle": _SETTLE.get(provider, poll.settle),
        }
        unset = {key: value for key, value in defaults.items() if key not in poll.model_fields_set}
        return poll.model_copy(update=unset)


class SelectionConfig(Section):
    """Admits several objects as one input."""

    mode: Literal["together"]
    """One poll admits the selected objects as one execution."""
    keys: dict[str, str] = Field(default_factory=dict)
    """For each `payload_ref` field of the input, the key that fills it. All must be there."""
    into: str | None = None
    """The repeated `payload_ref` field that takes the objects not admitted before, in key order."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.keys and self.into:
            raise ValueError("set either keys or into, not both")
        return self


class ContractConfig(Section):
    """The type at one end of the pipeline, and the code that converts it."""

    type: str | None = None
    """The import path of the type."""
    type_name: str | None = None
    """The type's name, as in `types` or in a step's annotation."""
    mapper: str | None = None
    """The import path of the mapper."""


class BacklogConfig(Section):
    """A bound on inputs that were accepted over REST or gRPC and have not started."""

    limit: Count = 10_000
    """The number of queued executions past which `overflow` applies."""
    overflow: Literal["block", "reject", "dropOldest"] = "block"
    """Make the sender wait, refuse the input, or cancel the oldest queued one."""


class InputConfig(Section):
    """What starts an execution."""

    from_: str | None = Field(None, alias="from")
    """The source. Without one, inputs come from other pipelines, REST or gRPC."""
    emits: ContractConfig = Field(default_factory=ContractConfig)
    """What the first step gets. The mapper is `ObjectSnapshot -> A`."""
    selection: SelectionConfig | None = None
    backlog: BacklogConfig = Field(default_factory=BacklogConfig)
