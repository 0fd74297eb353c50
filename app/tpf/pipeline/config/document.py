"""The whole pipeline file."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, field_validator, model_validator

from tpf.model.section import Section
from tpf.pipeline.config.publish import OutputConfig, TargetConfig
from tpf.pipeline.config.repository import RepositoryConfig
from tpf.pipeline.config.sources import ConnectorConfig, InputConfig, SourceConfig
from tpf.pipeline.config.steps import RetryConfig, StepConfig
from tpf.pipeline.config.types import MaterializationConfig, TypeConfig
from tpf.pipeline.config.values import Count, Name, Text


@dataclass(frozen=True, slots=True)
class RejectLimit:
    """With neither bound, an execution fails only if every item is rejected."""

    count: int | None = None
    percent: float | None = None
    """From 0 to 100."""


def _reject_limit(given: object) -> RejectLimit:
    if isinstance(given, RejectLimit):
        return given
    if re.fullmatch(r"[0-9]{1,18}", str(given)):
        return RejectLimit(count=int(str(given)))
    share = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?%", str(given))
    if share and float(share[1]) <= 100:
        return RejectLimit(percent=float(share[1]))
    raise ValueError("expected a count such as 10, or a percentage such as 2.5%")


class MetadataConfig(Section):
    """Free text about the pipeline."""

    version: Text | None = None
    """The pipeline's version."""
    owner: Text | None = None
    """Who looks after it."""


class ErrorSinkConfig(Section):
    """Where failures are reported."""

    type: Literal["stderr", "rest", "grpc"] = "stderr"
    """The log, an HTTP endpoint or a gRPC service."""
    url: str | None = None
    """The address of a `rest` or `grpc` sink."""

    @model_validator(mode="after")
    def _url_fits(self) -> Self:
        if (self.type == "stderr") != (self.url is None):
            raise ValueError("a url goes with type: rest or type: grpc")
        if self.type == "rest" and not str(self.url).startswith(("http://", "https://")):
            raise ValueError("a rest sink's url starts with http:// or https://")
        return self


class OrchestrationConfig(Section):
    """Who starts polls."""

    engine: Literal["tpf", "airflow"] = "tpf"
    """With `airflow`, `tpf serve` does not poll this pipeline, and `tpf export airflow` writes a
    DAG on the source's `poll.schedule`."""


class LintsConfig(Section):
    """Warnings about design. Set one to false to silence it."""

    status_fields: bool = True
    """Warn when a step checkpoints, hands on or gives back a type with a `status` field."""
    in_place_updates: bool = True
    """Warn when a step checkpoints or hands on a type that is not frozen."""


class PipelineConfig(Section):
    """A pipeline file. `${NAME}` and `${NAME:-default}` in any value read the environment."""

    app_name: Name
    """The pipeline's lasting identity. Under a new name, every object is new again."""
    metadata: MetadataConfig = Field(default_factory=MetadataConfig)
    platform: Literal["COMPUTE"] = "COMPUTE"
    """Pipelines run on long-lived workers; `FUNCTION` is refused."""
    connectors: dict[str, ConnectorConfig] = Field(default_factory=dict)
    sources: dict[Name, SourceConfig] = Field(default_factory=dict)
    input: InputConfig = Field(default_factory=InputConfig)
    types: dict[str, TypeConfig] = Field(default_factory=dict)
    messages: dict[str, TypeConfig] = Field(default_factory=dict)
    """Another name for `types`."""
    steps: tuple[StepConfig, ...] = ()
    publish: dict[Name, TargetConfig] = Field(default_factory=dict)
    output: OutputConfig | None = None
    retry: RetryConfig = Field(default_factory=RetryConfig)
    max_running: Count | None = None
    """A cap on running executions, across all workers."""
    order: Literal["any", "arrival"] = "any"
    """`arrival` runs executions one at a time, oldest first."""
    max_rejects: Annotated[
        RejectLimit, PlainValidator(_reject_limit, json_schema_input_type=int | str)
    ] = Field(default_factory=RejectLimit)
    """A count, or a percentage such as `2%`, past which an execution fails before publishing.
    Unset: it fails only if every item is rejected."""
    repository: RepositoryConfig | None = None
    materialization: MaterializationConfig = Field(default_factory=MaterializationConfig)
    error_sink: ErrorSinkConfig = Field(default_factory=ErrorSinkConfig)
    orchestration: OrchestrationConfig = Field(default_factory=OrchestrationConfig)
    lints: LintsConfig = Field(default_factory=LintsConfig)

    @field_validator("platform", mode="before")
    @classmethod
    def _needs_workers(cls, platform: object) -> object:
        if platform == "FUNCTION":
            raise ValueError("ingest and publish need long-lived workers, so remove this key")
        return platform

    def retry_for(self, step: StepConfig) -> RetryConfig:
        """The pipeline's settings, with those that the step states in their place."""
        own = step.retry.model_dump(exclude_unset=True) if step.retry else {}
        return self.retry.model_copy(update=own)

    def connection(self, section: SourceConfig | TargetConfig) -> dict[str, Any]:
        """The `config` of the connector that a source or target is bound to."""
        return self.connectors[section.binding].config if section.binding else {}
